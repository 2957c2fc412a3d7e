// Zod schemas that parse environment variable strings into setting values.
import { z } from 'zod';
import { INVALID_TOKEN_PROBLEM, INVALID_URL_PROBLEM, isHttpUrl, isValidToken } from '../../core/util/http-values.js';
import { isTimeZone } from '../../core/util/time.js';

export const booleanSchema = z.stringbool({ error: 'must be true or false' });
export const createNumberSchema = (min: number, max: number) => {
  const error = `must be a number from ${min} to ${max}`;
  return z.coerce.number({ error }).min(min, { error }).max(max, { error });
};
export const createIntegerSchema = (min: number, max: number) => createNumberSchema(min, max).int({ error: 'must be an integer' });
export const createEnumSchema = <const Values extends [string, ...string[]]>(...values: Values) =>
  z.enum(values, { error: `must be one of ${values.join(', ')}` });
export const httpUrlSchema = z.string().trim().refine(isHttpUrl, INVALID_URL_PROBLEM);
export const apiKeySchema = z.string().trim().refine(isValidToken, INVALID_TOKEN_PROBLEM);
export const groupNameSchema = z.string().toLowerCase();

export const commaListSchema = z.string().transform((list) => list.split(',').map((item) => item.trim()));
export const originSchema = z
  .string()
  .refine(
    (text) => /^https?:\/\/[^/*?#@]+\/?$/i.test(text) && URL.canParse(text),
    'must be origins such as https://ops.example.com, separated by commas, with no path or *',
  )
  .transform((text) => new URL(text).origin);

export const jsonObjectSchema = z.string().transform((text, context) => {
  try {
    return z.record(z.string(), z.unknown()).parse(JSON.parse(text));
  } catch {
    context.addIssue('must be a JSON object');
    return z.NEVER;
  }
});

export const timeZoneSchema = z.string().refine(isTimeZone, 'must be an IANA time zone, such as Asia/Tokyo');
