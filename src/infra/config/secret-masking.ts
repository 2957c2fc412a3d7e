import { maskSecretsInTexts } from '../../core/text/secret-masking.js';
import type { Settings } from './settings.js';

/** Masks secrets in `texts` unless MASK_SECRETS is false. Apply it to every text before it is stored or sent to a model. */
export const maskSecretsIfEnabled = async <Texts extends string[]>({ MASK_SECRETS }: Settings, ...texts: Texts) =>
  (MASK_SECRETS ? await maskSecretsInTexts(texts) : texts) as { [Key in keyof Texts]: string };
