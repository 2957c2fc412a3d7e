// The keys of JSON Lines objects and the headers of CSV files.
import { distance } from 'fastest-levenshtein';

export const normalizeKey = (key: string) => key.replace(/[\s_-]/g, '').toLowerCase();

/** Throws if `key` is within edit distance 2 of "private". Ignoring such a key would expose a private message. */
export function rejectMisspelledPrivateKey(key: string): void {
  if (distance(normalizeKey(key), 'private') <= 2) throw new Error(`${key} is not a field; did you mean private?`);
}

/** Whether a normalized key that matches no field may still mark a message as private. */
export const suggestsPrivacy = (key: string) => /privat|confidential|非公[開开]|プライベート|私[密有聊信訊]|[機机保秘]密/.test(key);

/** Whether a normalized key that matches no field may still name an owner, such as `owner_email` or a misspelling of `ownerId`. */
export const suggestsOwner = (key: string) =>
  /owner|onwer|ownr|\bower(?:id)?$|ownedby|belongsto|所有[者人]|[拥擁]有者|[属屬]主|オーナ|持ち主/.test(key);
