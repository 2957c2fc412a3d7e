export const LANGUAGES = { en: 'English', ja: '日本語', zh: '简体中文' };
export type Language = keyof typeof LANGUAGES;
export type Theme = 'system' | 'light' | 'dark';

const isSupportedLanguage = (code: string | null | undefined): code is Language => Object.hasOwn(LANGUAGES, code ?? '');

export const language =
  [localStorage.getItem('language'), ...navigator.languages.map((tag) => tag.split('-')[0])].find(isSupportedLanguage) ?? 'en';

export function setLanguage(code: Language): void {
  localStorage.setItem('language', code);
  location.reload();
}

export const getTheme = () => (localStorage.getItem('theme') ?? 'system') as Theme;

export function applyTheme(theme: Theme): void {
  localStorage.setItem('theme', theme);
  document.documentElement.dataset.theme = theme;
}
