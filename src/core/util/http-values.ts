// Checks of the connection settings. They use no schema library, because every CLI command runs them at startup.

export const DEFAULT_HTTP_PORT = 8470;
export const INVALID_URL_PROBLEM = 'must be an http:// or https:// URL';
export const INVALID_TOKEN_PROBLEM = 'must be printable ASCII with no spaces';

export const isHttpUrl = (text: string) => /^https?:\/\//i.test(text) && URL.canParse(text);

/** Whether `text` can be sent as a bearer token or an API key. */
export const isValidToken = (text: string) => /^[!-~]+$/.test(text);
