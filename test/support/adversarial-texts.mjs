// Texts that are expensive for some step of text processing. The property tests and the `adversarial` benchmark share them.

/** Each entry is `[prefix, repeated unit]`. */
export const ADVERSARIAL_TEXTS = {
  marks: ['a', '\u0316\u0301'],
  'halfwidth-marks': ['ｶ', '\uff9e\u0301'],
  ligatures: ['', '\ufdfa'],
  'squared-katakana': ['', '㌖'],
  'open-tags': ['', '<memory>\n- 2024-01-01 '],
  'quoted-blocks': ['', '<memory> - 2024-01-01 a </memory>b'],
  'close-tags': ['', '- 2024-01-01 '.repeat(20).concat('</memory>')],
  spaces: ['<', ' '],
  'short-lines': ['', 'a\n'],
  'control-characters': ['', '\u0001'],
  paths: ['', 'aB/cd.'],
  han: ['', '漢字語'],
  thai: ['', 'กา'],
  flags: ['', '🇯🇵'],
  dates: ['', '1/1 '],
  weekdays: ['', 'mon-'],
  numerals: ['', '一'],
  digits: ['', '1'],
  urls: ['', '://:'],
  'token-prefixes': ['', `${'ghs_1_'.repeat(160)}.${'a'.repeat(9000)} `],
  'key-prefixes': ['', `SG.a.${'_'.repeat(260)}`],
  secrets: ['', '?pwd=a'],
};

/** Returns the named text with `length` code points. */
export function createAdversarialText(name, length) {
  const [prefix, unit] = ADVERSARIAL_TEXTS[name];
  const [prefixLength, characters] = [[...prefix].length, [...unit]];
  const repeatedLength = length - prefixLength;
  return (
    prefix + unit.repeat(Math.floor(repeatedLength / characters.length)) + characters.slice(0, repeatedLength % characters.length).join('')
  );
}
