import { render } from 'preact';
import { App } from './app.js';
import { applyTheme, getTheme, language } from './preferences.js';

document.documentElement.lang = language === 'zh' ? 'zh-Hans' : language;
applyTheme(getTheme());
render(<App />, document.body);
