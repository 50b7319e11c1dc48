import { cpSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { USUAL_PROVIDERS } from '../../../scripts/tools/providers.ts';
import { coreProgram, createWorkspace, output, program, ROOT } from '../../support/index.ts';

const EXAMPLES = join(ROOT, 'examples');
/** test/vendors/ validates these. */
const OF_VENDORS = ['private-aks', 'private-gke'];
const folders = readdirSync(EXAMPLES, { withFileTypes: true }).filter(
  (entry) => entry.isDirectory() && !OF_VENDORS.includes(entry.name),
);

test.each(folders.map(({ name }) => name))('the example %s is valid', async (name) => {
  const workspace = await createWorkspace({}, { providers: USUAL_PROVIDERS });
  rmSync(join(workspace.root, 'versions.tf'));
  cpSync(join(EXAMPLES, name), workspace.root, {
    recursive: true,
    filter: (path) => !path.includes('/.terraform'),
  });
  await workspace.succeed(['get']);

  const { stdout } = await workspace.run(['validate', '-json']);
  expect(JSON.parse(stdout)).toMatchObject({ valid: true, diagnostics: [] });
});

test('the examples are formatted', async () => {
  const env = { CHECKPOINT_DISABLE: '1', TF_CLI_CONFIG_FILE: '/dev/null' };
  expect(await output([await coreProgram(), 'fmt', '-write=false', '-recursive', EXAMPLES], { env })).toBe(
    '',
  );
});

test('the workflow of the CI example is valid', async () => {
  expect(await output([await program('actionlint'), join(EXAMPLES, 'saved-plan-in-ci/workflow.yml')])).toBe(
    '',
  );
});
