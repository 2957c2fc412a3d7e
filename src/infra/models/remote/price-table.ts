import { calcPrice, findProvider } from '@pydantic/genai-prices';
import type { ModelGroupSettings } from '../../config/settings.js';

/** Providers whose models cannot be self-hosted, except those that match OPEN_WEIGHTS_NAME_PATTERN. */
const CLOSED_WEIGHTS_PROVIDERS = ['anthropic', 'azure', 'google', 'openai', 'voyageai', 'x-ai'];
const OPEN_WEIGHTS_NAME_PATTERN = /gpt-oss|gemma|:|\d[bB]\b|gguf/;
/** Aliases that exist only in the hosted APIs of DeepSeek and Mistral. */
const HOSTED_ALIAS_PATTERN = /^deepseek-(?:chat|reasoner)$|-latest$/;

export const findProviderId = ({ BASE_URL }: ModelGroupSettings) => findProvider({ providerApiUrl: BASE_URL })?.id;

/**
 * Returns the price of `usage`, or null if it is unknown. At an unknown URL, a model with a hosted-only name is assumed to be behind a
 * gateway. Any other model may be self-hosted, so the price of a hosted model with a similar name does not apply.
 */
export function lookUpPrice(usage: Parameters<typeof calcPrice>[0], { MODEL, BASE_URL }: ModelGroupSettings) {
  const priceAtUrl = calcPrice(usage, MODEL, { providerApiUrl: BASE_URL });
  if (priceAtUrl) return priceAtUrl;
  const priceByName = calcPrice(usage, MODEL);
  const isHostedOnly = HOSTED_ALIAS_PATTERN.test(MODEL) || CLOSED_WEIGHTS_PROVIDERS.includes(priceByName?.provider.id ?? '');
  return isHostedOnly && !OPEN_WEIGHTS_NAME_PATTERN.test(MODEL) ? priceByName : null;
}
