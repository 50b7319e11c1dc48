import { expression, providerBlock } from '../../../support/index.ts';
import { describeColumns } from '../../../support/phases/cells.ts';
import { tunnelBlock, tunnelReference } from '../../../support/phases/story.ts';
import { CORES, limitOf } from '../../../support/phases/table.ts';

const KEY_TEXT = 'saved plan: key text in the provider block';

// An older release does not configure a provider that has nothing to apply.
describeColumns({ coresInCi: CORES, kubernetesInCi: ['data source'] }, ({ core, form, cell }) => {
  cell('saved plan: create', async (story) => {
    await story.configure(1);
    expect(await story.applySavedPlan()).not.toContain('Warning');
    expect(await story.valueOnServer()).toBe(1);
  });

  cell('saved plan: update', async (story) => {
    await story.configure(2);
    expect(await story.applySavedPlan()).not.toContain('Warning');
    expect(await story.valueOnServer()).toBe(2);
  });

  cell('saved plan: a missing key stops it unapplied', async (story) => {
    const { workspace, sshd } = story;
    const bastion = { ...sshd.settings, private_key_file: undefined };
    const withKey = { env: { JUMPHOST_PRIVATE_KEY: sshd.key.privateKey } };
    await story.configure(2, { bastion });
    await workspace.succeed(['apply', '-auto-approve'], withKey);
    await story.configure(4, { bastion });
    await workspace.write({ 'main.tf': `${workspace.read('main.tf')}\nresource "null_resource" "other" {}` });
    await workspace.succeed(['plan', '-out=saved.tfplan'], withKey);
    await workspace.forget();

    const { text } = await workspace.fail(['apply', 'saved.tfplan']);
    if (text.includes('Creating...')) throw new Error(`The apply began. ${text}`);
    expect(text).toMatch(/The bastion refused the login: .*jumphost_ssh.this: /);
    await workspace.succeed(['apply', 'saved.tfplan'], withKey);
    expect(await story.valueOnServer()).toBe(4);
  });

  cell('saved plan: removal', async (story) => {
    await story.configure(null);
    await story.applySavedPlan();
    expect(await story.valueOnServer()).toBeUndefined();
  });

  cell(KEY_TEXT, async (story) => {
    const { workspace, sshd } = story;
    const key = { private_key_file: undefined, private_key: sshd.key.privateKey };
    await story.configure(3, { bastion: { ...sshd.settings, ...key } });

    const plan = await workspace.plan('-out=saved.tfplan');
    const warned = plan.text.includes('Warning: A saved plan may not reopen this tunnel');
    expect(warned).toBe(limitOf(KEY_TEXT, form, core) !== undefined);
    await workspace.forget();
    await workspace.apply('saved.tfplan');
    expect(await story.valueOnServer()).toBe(3);
  });

  cell('saved plan: destroy', async (story) => {
    await story.configure(3);
    if (limitOf(KEY_TEXT, form, core)) await story.workspace.apply();
    expect(await story.valueOnServer()).toBe(3);

    await story.applySavedPlan('-destroy');
    expect(await story.valueOnServer()).toBeUndefined();
    await story.workspace.nothingLeft();
  });

  cell('saved plan: providers with `for_each`', async (story) => {
    const { workspace, sshd, dependent } = story;
    const sites = { alias: 'site', for_each: expression('toset(["a", "b"])') };
    // Key text has to find its way to the right instance of the tunnel's own provider.
    const key = limitOf(KEY_TEXT, form, core)
      ? {}
      : { private_key_file: undefined, private_key: sshd.key.privateKey };
    const configure = (value) =>
      workspace.write(`
        ${providerBlock({ ...sites, ...sshd.settings, ...key })}
        ${providerBlock(sites).replace('jumphost', 'null')}
        ${tunnelBlock(form, { provider: expression('jumphost.site["a"]'), url: dependent.url() })}
        resource "null_resource" "other" { provider = null.site["b"] }
        ${dependent.providerBlock(tunnelReference(form))}
        ${dependent.block(story.name, value)}
      `);
    await configure(5);
    await workspace.apply();
    await configure(6);
    const text = await story.applySavedPlan();
    expect(text).not.toMatch(/saved plan|Cannot reach/);
    expect(await story.valueOnServer()).toBe(6);
  });
});
