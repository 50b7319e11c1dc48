// Writes the reference pages from the schema, and the tables of ssh_config keywords. Once package.json names a
// repository, it also fits the links of all pages to the registries.
// With --check it only says which pages are stale.
import { existsSync, globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DEFAULT_SOURCE_ADDRESS } from '../src/plugin/source-address.ts';
import { withKeywords } from './docs/keywords.ts';
import { publishedHome, withAbsoluteLinks } from './docs/links.ts';
import { referencePages } from './docs/reference.ts';

const folder = join(import.meta.dirname, '../docs');
const read = (path: string): string => readFileSync(join(folder, path), 'utf8');
const find = (pattern: string): string[] =>
  globSync(pattern, { cwd: folder }).map((path) => path.replaceAll('\\', '/'));

const pages = referencePages().set('guides/ssh-config.md', withKeywords(read('guides/ssh-config.md')));
const home = publishedHome();
if (home !== undefined) {
  for (const [path, text] of pages)
    pages.set(path, text.replaceAll(DEFAULT_SOURCE_ADDRESS, home.sourceAddress));
  for (const path of find('guides/*.md')) pages.set(path, pages.get(path) ?? read(path));
  for (const [path, text] of pages) pages.set(path, withAbsoluteLinks(`docs/${path}`, text, home));
}

const stale = [...pages].filter(([path, text]) => !existsSync(join(folder, path)) || read(path) !== text);
const orphans = find('{resources,data-sources,ephemeral-resources}/*.md').filter((path) => !pages.has(path));

if (process.argv.includes('--check')) {
  for (const path of [...stale.map(([name]) => name), ...orphans]) {
    console.error(`docs/${path} is out of date. Run "npm run docs".`);
    process.exitCode = 1;
  }
} else {
  for (const path of orphans) rmSync(join(folder, path));
  for (const [path, text] of stale) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
}
