import { join } from 'node:path';
import { encrypt } from '../../../support/credentials.ts';
import { expression, startSshd } from '../../../support/index.ts';
import { writeFiles } from '../../../support/machine.ts';
import { describeColumns } from '../../../support/phases/cells.ts';

const PASSPHRASE = 'a passphrase of some length';

// The tests beside this folder go deeper into each of these, so `npm test` runs only one column.
describeColumns({ coresInCi: ['opentofu-1.11.5'], formsInCi: ['resource'] }, ({ form, given, cell }) => {
  given(async (story) => {
    await story.configure(1);
    await story.workspace.apply();
  });

  cell('saved plan: another bastion stops it unapplied', async (story) => {
    const { workspace, sshd } = story;
    await story.configure(2, { bastion: { ...sshd.settings, hostname: undefined } });
    await workspace.succeed(['plan', '-out=saved.tfplan'], { env: { JUMPHOST_HOSTNAME: '127.0.0.1' } });
    await workspace.forget();
    const { code, text } = await workspace.run(['apply', 'saved.tfplan'], {
      env: { JUMPHOST_HOSTNAME: 'localhost' },
    });
    if (code === 0) throw new Error('The apply went through the other bastion.');
    expect(text).toContain('The saved plan is for another bastion');
    expect(await story.valueOnServer()).toBe(1);
  });

  cell("saved plan: another person's HOME", async (story) => {
    const { workspace, sshd } = story;
    const other = join(workspace.folder, 'other-home');
    for (const home of [workspace.home, other]) writeFiles(home, { key: sshd.key.privateKey });
    await story.configure(3, {
      bastion: { ...sshd.settings, private_key_file: expression('pathexpand("~/key")') },
    });
    await workspace.plan('-out=saved.tfplan');
    await workspace.forget();
    await workspace.succeed(['apply', 'saved.tfplan'], { env: { HOME: other } });
    expect(await story.valueOnServer()).toBe(3);
  });

  cell('saved plan: encrypted', async (story) => {
    await story.configure(4);
    await story.workspace.write({
      'main.tf': `${story.workspace.read('main.tf')}
        terraform {
          encryption {
            key_provider "pbkdf2" "this" { passphrase = "${PASSPHRASE}" }
            method "aes_gcm" "this" { keys = key_provider.pbkdf2.this }
            plan { method = method.aes_gcm.this }
          }
        }`,
    });
    expect(await story.applySavedPlan()).not.toContain('Warning');
    expect(await story.valueOnServer()).toBe(4);
  });

  cell('a secret in `bastion` stays out of the state', async (story) => {
    const { file } = await encrypt(story.sshd.key, PASSPHRASE);
    const bastion = { ...story.sshd.settings, private_key_file: file, passphrase: PASSPHRASE };
    await story.configure(5, { tunnel: { url: story.dependent.url(), bastion } });
    await story.workspace.apply();
    expect(await story.valueOnServer()).toBe(5);
    expect(story.workspace.state()).not.toContain(PASSPHRASE);
  });

  if (form !== 'resource') return;
  cell('an impostor on a fresh runner is refused', async (story) => {
    const { workspace, sshd, dependent } = story;
    await sshd.stop();
    const impostor = await startSshd({ port: sshd.port, key: sshd.key, hosts: dependent.hosts });
    await story.configure(6, { bastion: { ...sshd.settings, host_key: undefined } });
    expect((await workspace.fail(['plan'])).text).toContain('The host key does not match');
    expect(impostor.logins()).toBe(0);
  });
});
