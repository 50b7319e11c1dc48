import { readFileSync } from 'node:fs';
import { COMPILED_ADDONS, compileAddons } from '../../scripts/addon/compile.ts';

test('the addon in the source is what its C file compiles to', async () => {
  expect(readFileSync(COMPILED_ADDONS, 'utf8')).toBe(await compileAddons());
});
