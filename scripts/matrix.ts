// Runs every phase in every form on every core, and writes the result into the docs.
// Arguments go to jest. With `-t opentofu`, say, the cells that did not run keep their marks.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  type Form,
  formsOf,
  limitOf,
  LIMITS,
  RESOURCE_ONLY,
  type Row,
  ROWS,
} from '../test/support/phases/table.ts';
import { ROOT } from './build/paths.ts';
import { ALL_CORES, type Core, releaseOf } from './tools/cores.ts';
import { installMatrixTools } from './tools/install.ts';
import { buildAndTest, conclude } from './tools/jest.ts';

const PAGE = join(ROOT, 'docs/guides/choosing-a-form.md');
const GENERATED = /(?<=<!-- npm run matrix -->\n)[^]*(?=<!-- end -->)/;
/** Between the phases that share a line of the table. */
const SEPARATOR = '; ';
const FAILED = '**failed**';
const LETTERS: Record<Form, string> = { 'data source': 'D', resource: 'R', ephemeral: 'E' };

await installMatrixTools(ALL_CORES);
const report = buildAndTest([...process.argv.slice(2), '--roots=test/e2e/phases/table'], {
  JUMPHOST_TEST_WHOLE_TABLE: '1',
});
const statuses = new Map(
  report.testResults
    .flatMap(({ assertionResults }) => assertionResults)
    .map(({ ancestorTitles, title, status }) => [[...ancestorTitles, title].join('/'), status]),
);
const page = readFileSync(PAGE, 'utf8');
const isPartial = process.argv.length > 2;

function marksOnPage(row: Row, core: Core): string[] {
  const line = page.split('\n').find((text) => text.split('|')[1]?.trim().split(SEPARATOR).includes(row));
  return line?.split('|')[ALL_CORES.indexOf(core) + 2]?.trim().split(' ') ?? [];
}

function mark(row: Row, form: Form, core: Core, earlier = FAILED): string {
  const status = statuses.get([core, form, row].join('/')) ?? 'pending';
  const limit = limitOf(row, form, core);
  // An earlier result stands only if it is the one expected now. Notes may have been renumbered since.
  const stands = isPartial && status === 'pending' && earlier.startsWith(limit ? '(' : LETTERS[form]);
  if (status !== 'passed' && !stands) return FAILED;
  return limit ? `(${LIMITS.indexOf(limit) + 1})` : LETTERS[form];
}

function cell(row: Row, core: Core): string {
  const forms: Form[] = RESOURCE_ONLY.includes(row) ? ['resource'] : formsOf(core);
  const earlier = marksOnPage(row, core);
  return forms.map((form, index) => mark(row, form, core, earlier[index])).join(' ');
}

function heading(core: Core): string {
  const { product, version } = releaseOf(core);
  return `${product === 'opentofu' ? 'OpenTofu' : 'Terraform'} ${version}`;
}

function table(headings: string[], rows: string[][]): string {
  return [headings, headings.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |\n`).join('');
}

const rowsByResults = new Map<string, Row[]>();
for (const row of ROWS) {
  const results = ALL_CORES.map((core) => cell(row, core)).join(' | ');
  rowsByResults.set(results, [...(rowsByResults.get(results) ?? []), row]);
}
const cells = table(
  ['Phase', ...ALL_CORES.map(heading)],
  [...rowsByResults].map(([results, rows]) => [rows.join(SEPARATOR), results]),
);
const notes = table(
  ['Note', 'Why it cannot work', 'Use instead'],
  LIMITS.map(({ reason, instead }, index) => [`(${index + 1})`, reason, instead]),
);
writeFileSync(
  PAGE,
  page.replace(GENERATED, () => `\n${cells}\n${notes}\n`),
);
conclude(report);
