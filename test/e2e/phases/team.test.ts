import { cpSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { jumphost } from '../../support/command-line.ts';
import {
  createWorkspace,
  expression,
  providerBlock,
  startHttpTarget,
  startSshd,
} from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';
import { tunnelBlock } from '../../support/phases/story.ts';

test.each(['the provider block', "the tunnel's bastion"])(
  "paths in %s follow the HOME and the folder of whoever uses another person's plan or state",
  async (place) => {
    const [sshd, web] = await Promise.all([startSshd(), startHttpTarget()]);
    const settings = {
      ...sshd.settings,
      host_key: undefined,
      private_key_file: expression('pathexpand("~/.ssh/deploy")'),
      known_hosts_file: expression('abspath("${path.root}/known_hosts")'),
    };
    const isOwn = place === "the tunnel's bastion";
    const root = (round) => `${providerBlock(isOwn ? {} : settings)}
      ${tunnelBlock('resource', { url: web.url, bastion: isOwn ? settings : undefined })}
      resource "null_resource" "dependent" {
        triggers = { url = jumphost_ssh.this.local_url, round = ${round} }
        provisioner "local-exec" {
          when    = destroy
          command = "curl -fsS \${self.triggers.url}"
        }
      }`;
    const known = `[127.0.0.1]:${sshd.port} ${sshd.hostKey.publicKey}\n`;
    const workspace = await createWorkspace({ 'main.tf': root(1), known_hosts: known });
    writeFiles(workspace.home, { '.ssh/deploy': sshd.key.privateKey });
    await workspace.apply();
    await workspace.write(root(2));
    await workspace.plan('-out=plan');
    await workspace.forget();

    const [home, cwd] = [join(workspace.folder, 'second-home'), join(workspace.folder, 'second-root')];
    const second = { cwd, env: { HOME: home } };
    renameSync(workspace.root, cwd);
    mkdirSync(workspace.root);
    mkdirSync(home);
    const { text } = await workspace.fail(['apply', 'plan'], second);
    expect(text).toContain(`${home}/.ssh/deploy`);
    expect(text).toMatch(/Setting: private_key_file of the .*, as the saved plan has it/);

    writeFiles(home, { '.ssh/deploy': sshd.key.privateKey });
    await workspace.succeed(['apply', 'plan'], second);
    expect(web.requests).toHaveLength(1);
    const refresh = await workspace.succeed(['plan', '-refresh-only', '-detailed-exitcode'], second);
    expect(refresh.text).not.toContain('Warning');

    cpSync(join(cwd, 'known_hosts'), join(workspace.root, 'known_hosts'));
    const exec = ['exec', '--state', join(cwd, 'terraform.tfstate'), '--', 'true'];
    expect((await jumphost(workspace, exec, second.env)).code).toBe(0);
    rmSync(join(workspace.root, 'known_hosts'));
    expect((await jumphost(workspace, exec, second.env)).stderr).toContain('as the state has it');

    await workspace.succeed(['destroy', '-auto-approve', '-refresh=false'], second);
    expect(web.requests).toHaveLength(2);
  },
);
