// Fails if a regular expression in the source can take super-linear time. Usage: node scripts/check-regexes.mjs [DIRECTORY]
// A comment `// regex-exemption: REASON` on the line above a pattern exempts it.
import { globSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { getCallSites } from 'node:util';
import { analyse } from 'scslre';
import { parseSync, Visitor } from 'vite';

const [directory = 'src'] = process.argv.slice(2);
const EXEMPTION_PATTERN = /\/\/ regex-exemption: \S/;
const PROBLEMS = {
  Move: 'rescans a run of CHARACTER from each start position',
  Trade: 'has two quantifiers that can both match a run of CHARACTER',
  Self: 'has nested quantifiers that can both match a run of CHARACTER',
};

/** Returns the text of a string expression, with a placeholder character for each part that is known only at run time. */
function evaluateString(node, isRaw = false) {
  if (node.type === 'Literal') return String(node.value);
  if (node.type === 'TaggedTemplateExpression') return evaluateString(node.quasi, true);
  if (node.type === 'TemplateLiteral') return node.quasis.map(({ value }) => (isRaw ? value.raw : value.cooked)).join('_');
  return node.type === 'BinaryExpression' ? evaluateString(node.left) + evaluateString(node.right) : '_';
}

/** Returns the literals of a source file, and the arguments of its `RegExp` calls. */
function findPatterns(file, text) {
  const patterns = [];
  const addPattern = (node, fields) => patterns.push({ line: text.slice(0, node.start).split('\n').length, ...fields });
  function visitCall(node) {
    if (node.callee.name !== 'RegExp') return;
    const [source, flags] = node.arguments;
    addPattern(node, { source: evaluateString(source), flags: flags?.value ?? '', isConstructed: true });
  }
  new Visitor({
    Literal: (node) => void (node.regex && addPattern(node, { source: node.regex.pattern, flags: node.regex.flags })),
    NewExpression: visitCall,
    CallExpression: visitCall,
  }).visit(parseSync(file, text).program);
  return patterns;
}

/** The complete patterns that each loaded module has constructed, keyed by the path of the compiled module. */
const constructedPatterns = new Map();
globalThis.RegExp = new Proxy(RegExp, {
  construct(target, args) {
    const pattern = new target(...args);
    const { scriptName } = getCallSites(2)[1];
    if (scriptName.startsWith('file:')) constructedPatterns.getOrInsert(fileURLToPath(scriptName), []).push(pattern);
    return pattern;
  },
});

async function loadConstructedPatterns(file) {
  const compiledPath = resolve(file.replace(/^src(?=[\\/])/, 'dist').replace(/\.ts$/, '.js'));
  await import(pathToFileURL(compiledPath).href);
  return (constructedPatterns.get(compiledPath) ?? []).map(({ source, flags }) => ({ source, flags }));
}

function findProblem({ source, flags }) {
  // A sticky pattern has one start position.
  const [report] = analyse({ source, flags }, { maxReports: 1, reportTypes: { Move: !flags.includes('y') } }).reports;
  return report && PROBLEMS[report.type].replace('CHARACTER', JSON.stringify(report.character.pick));
}

let patternCount = 0;
for (const path of globSync('**/*.{ts,tsx,js}', { cwd: directory, exclude: ['gen/**'] })) {
  const file = join(directory, path);
  const text = readFileSync(file, 'utf8');
  const lines = text.split('\n');
  const patterns = findPatterns(file, text);
  if (patterns.some(({ isConstructed }) => isConstructed)) patterns.push(...(await loadConstructedPatterns(file)));
  for (const { line, ...pattern } of patterns) {
    patternCount++;
    const problem = findProblem(pattern);
    if (!problem || EXEMPTION_PATTERN.test(lines[line - 2] ?? '')) continue;
    console.error(`${file}${line ? `:${line}` : ''}: /${pattern.source}/${pattern.flags} takes super-linear time: it ${problem}`);
    process.exitCode = 1;
  }
}
console.log(`Checked ${patternCount} regular expressions.`);
