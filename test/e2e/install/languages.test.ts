import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ElfImage } from '../../../scripts/build/elf.ts';
import { forHostGlibc } from '../../../scripts/build/inject.ts';
import { dropOtherLanguages } from '../../../scripts/build/languages.ts';
import { Child, scratchFolder } from '../../support/index.ts';

// All that reads ICU's data and has one right result. The first line only has to work.
const USES_OF_ICU = `
  new Date(0).toString() + new Date(0).toLocaleString() + 'a'.localeCompare('b');
  JSON.stringify([
    new Date(0).getHours(),
    ['é'.normalize('NFD'), 'ﬁ'.normalize('NFKC'), 'ÄЖ'.toLowerCase()],
    new URL('http://bücher.example').host,
    /^\\p{Emoji}\\p{L}\\p{Cc}$/u.test('😀ж\\n'),
    new TextDecoder('utf-16le').decode(Buffer.from('\\ufeffж日', 'utf16le')),
    new TextDecoder().decode(Buffer.from('\\ufeffж日')),
    (1234.5).toLocaleString('en-US'),
  ])`;

test("Node without other languages is 25 MB smaller, and handles text and time as before, whatever the user's language", async () => {
  const node = readFileSync(process.execPath);
  const unused = dropOtherLanguages(node);
  const trimmed = join(scratchFolder(), 'node');
  writeFileSync(trimmed, forHostGlibc(new ElfImage(node, unused)), { mode: 0o755 });

  expect(unused.end - unused.start).toBeGreaterThan(25e6);
  expect(statSync(trimmed).size).toBeLessThan(node.length - 25e6);
  for (const LC_ALL of ['C', 'en_GB.UTF-8', 'de_DE.UTF-8', 'ja_JP.UTF-8', 'th_TH', 'ar_EG', 'zh_TW']) {
    const [before, after] = await Promise.all(
      [process.execPath, trimmed].map((file) =>
        new Child([file, '-p', USES_OF_ICU], { env: { LC_ALL, TZ: 'Asia/Tokyo' } }).succeeded(),
      ),
    );
    expect(after.stdout).toBe(before.stdout);
  }
});
