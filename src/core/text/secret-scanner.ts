import assert from 'node:assert/strict';
import { lintSource } from '@secretlint/core';
import { secretLintProfiler } from '@secretlint/profiler';
import { rules } from '@secretlint/secretlint-rule-preset-recommend';

// The profiler would retain an entry for every call.
secretLintProfiler.setEnabled(false);

type Range = readonly [from: number, to: number];
/** The linter does not call `create` on a rule that declares `patterns`, so the findings of such a rule would not be collected. */
type Rule = Extract<(typeof rules)[number], { patterns?: undefined }>;

// `filter-comments` would let a text disable masking with a comment. The other two match a whole URL, including the host, which should be
// kept.
const EXCLUDED_RULE_PATTERN = /(?:filter-comments|basicauth|database-connection-string)$/;
const RULES = rules
  .filter(({ meta }) => !EXCLUDED_RULE_PATTERN.test(meta.id))
  .map((rule): Rule => {
    assert(!rule.patterns, `secretlint rule ${rule.meta.id} declares patterns`);
    return rule;
  });

/** Common key formats that the preset lacks. In these patterns and the URL patterns, capture group 1 is the secret. */
const KEY_PATTERNS = [
  /\b(sk-(?:[a-z\d]{2,7}-){0,2}[A-Za-z\d]{32,256})/dg,
  /\b(AIza[\w-]{35})/dg,
  /(?<![\w-])(eyJ[\w-]{8,8192}\.eyJ[\w-]{8,8192}\.[\w-]{8,2048})/dg,
  /\bBearer (?=[\w.~+/-]{0,40}\d)([\w.~+/-]{19,8192}\w={0,2})/dg,
];

// In `http://host:3000を見て@Ken` or `http://host:3000/users/@ken`, the text after the colon is a port, not a password.
const NOT_PORT_LOOKAHEAD = String.raw`(?!\d{1,5}(?![\w@!$%^&*+=~.:-])|\$?\{\w{1,32}\}/)`;
const URL_SECRET_PATTERNS = [
  new RegExp(
    String.raw`://[\w.~%+@$-]{0,256}:${NOT_PORT_LOOKAHEAD}([^\s@"<>]{1,256}(?:@[\w!#$%^&*+=~.-]{0,64}){0,4})(?<!/)@(?!sha256:)`,
    'dg',
  ),
  /[?&;](?:password|passwd|pwd|(?:access_)?token|api_?key|(?:client_)?secret)=([!#-%(-:=?-~]{1,2048})/dgi,
];

/** Joins the texts of one scan. No rule matches across it. */
const SEPARATOR = '\n\0\n';

/** The mask is never longer than the secret, so masking cannot make a text exceed a length limit. */
const createMask = (length: number) => '*'.repeat(Math.min(length, 8));

const findCaptureRanges = (text: string, patterns: RegExp[]): Range[] =>
  patterns.flatMap((pattern) => [...text.matchAll(pattern)].flatMap(({ indices }) => (indices?.[1] ? [indices[1]] : [])));

/** Some rules report a range that has the secret's length but starts at the name before it. Moves such a range to the secret. */
function correctSecretRange(content: string, [from, to]: Range, data: object = {}): Range {
  const secret = Object.values(data).find((value) => typeof value === 'string' && value.length === to - from);
  const start = secret ? Math.max(from, content.indexOf(secret, from)) : from;
  return [start, start + to - from];
}

async function runSecretlint(content: string): Promise<Range[]> {
  const ranges: Range[] = [];
  // Collects the ranges directly, because the linter's own deduplication is quadratic in the number of findings.
  const withRangeReporting = (rule: Rule): Rule => ({
    ...rule,
    create: (context, options) =>
      rule.create(
        { ...context, report: ({ range, message }) => void ranges.push(correctSecretRange(content, range, message.data)) },
        options,
      ),
  });
  const config = { rules: RULES.map((rule) => ({ id: rule.meta.id, rule: withRangeReporting(rule) })) };
  await lintSource({ source: { content, filePath: 'text.txt', contentType: 'text' }, options: { config, noPhysicFilePath: true } });
  return ranges;
}

/** Returns the ranges in descending order of start offset. */
async function findSecretRanges(text: string): Promise<Range[]> {
  // The rules need word boundaries, which Japanese and Chinese lack and escaped line breaks hide, so those become spaces.
  const asciiText = text.replace(/[^\0-\x7f]+|\\[nrt]/g, (match) => ' '.repeat(match.length));
  return [
    ...(await runSecretlint(asciiText)),
    ...findCaptureRanges(asciiText, KEY_PATTERNS),
    ...findCaptureRanges(text, URL_SECRET_PATTERNS),
  ].sort((a, b) => b[0] - a[0] || a[1] - b[1]);
}

/** Replaces secrets with asterisks. Scans all of `texts` in one pass, which blocks the calling thread. */
export async function scanAndMaskTexts(texts: string[]): Promise<string[]> {
  const joinedText = texts.join(SEPARATOR);
  const ranges = await findSecretRanges(joinedText);
  let start = 0;
  return texts.map(({ length }) => {
    const end = start + length;
    let [maskedText, position] = ['', start];
    for (let range = ranges.at(-1); range && range[0] < end; ranges.pop(), range = ranges.at(-1)) {
      const [from, to] = range;
      if (from >= position) maskedText += joinedText.slice(position, from) + createMask(to - from);
      position = Math.max(position, to);
    }
    start = end + SEPARATOR.length;
    return maskedText + joinedText.slice(position, end);
  });
}
