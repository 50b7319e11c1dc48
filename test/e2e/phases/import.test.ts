import { roles } from '../../support/phases/dependents.ts';
import { Story } from '../../support/phases/story.ts';

test('an `import` block brings in a dependent whose tunnel is not in the state yet', async () => {
  const story = await Story.begin('terraform-1.15.5', 'resource', await roles());
  const { dependent, name, workspace } = story;
  await dependent.put(name, 1);
  await story.configure(1);
  await workspace.write({
    'import.tf': `import {\n  to = ${dependent.address}\n  id = "${dependent.importId(name)}"\n}\n`,
  });
  expect((await workspace.apply()).text).toContain('1 imported');
  expect(story.valuesInState()).toEqual([1]);
});
