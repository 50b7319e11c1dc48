import { build } from 'esbuild';
import { ROOT } from '../../../scripts/build/paths.ts';

const START = ['src/provider/run.ts', 'src/provider/services.ts'];

test("the plugin's start loads no leg's implementation, and none of their packages", async () => {
  const { metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: [...START],
    bundle: true,
    platform: 'node',
    packages: 'external',
    metafile: true,
    write: false,
    outdir: 'unused',
    logLevel: 'silent',
  });
  const loaded = new Set(START);
  for (const file of loaded) {
    for (const { path, kind } of metafile.inputs[file]?.imports ?? []) {
      if (kind !== 'dynamic-import') loaded.add(path);
    }
  }

  expect([...loaded]).toContain('src/legs/ssh/kind.ts');
  expect(
    [...loaded].filter((path) =>
      /\/leg\.ts$|^src\/dial\/|^(ssh2|ws|(js-)?yaml|@aws-sdk|@smithy)\b/.test(path),
    ),
  ).toEqual([]);
});
