import { referencePages } from '../../../scripts/docs/reference.ts';
import { createWorkspace, requiredProviders } from '../../support/index.ts';

test('the example on each reference page is valid', async () => {
  const examples = [...referencePages().values()].map((text) => /```hcl\n(.*?)```/s.exec(text)[1]);
  const modules = examples.flatMap((example, index) => [
    [
      `page${index}/main.tf`,
      example.includes('required_providers') ? example : requiredProviders() + example,
    ],
    [`page${index}.tf`, `module "page${index}" { source = "./page${index}" }`],
  ]);
  const workspace = await createWorkspace(Object.fromEntries(modules), { providers: ['http', 'kubernetes'] });

  expect(JSON.parse((await workspace.run(['validate', '-json'])).stdout).diagnostics).toEqual([]);
  expect(examples).toHaveLength(24);
});
