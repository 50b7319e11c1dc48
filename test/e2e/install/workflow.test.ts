import { output, program, ROOT } from '../../support/index.ts';

test('actionlint accepts the workflow', async () => {
  expect(await output([await program('actionlint'), '.github/workflows/ci.yml'], { cwd: ROOT })).toBe('');
});
