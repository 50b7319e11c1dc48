// The root from which the states `state-*-secrets.json` in test/fixtures were written. Those are never to be edited, and so
// neither is this: whatever differs from test to test comes from HOME.
import { readFileSync } from 'node:fs';
import { encrypt } from '../../support/credentials.ts';
import { createWorkspace, isolateExcept, startSshd } from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';

export const PASSPHRASE = 'the passphrase of a test';

/** `storesSecrets` is for the versions that have that setting. */
export const secretRoot = (storesSecrets: boolean): string => `
  provider "jumphost" {
    hostname         = "bastion"
    private_key_file = pathexpand("~/plain")
  }
  locals { bastion = { hostname = "bastion", private_key_file = "~/locked", passphrase = "${PASSPHRASE}" } }

  resource "jumphost_ssh" "inherits" {
    url          = "http://inherits.internal"
    check_target = false
  }
  resource "jumphost_socks" "own" { bastion = local.bastion }
  ${storesSecrets ? 'resource "jumphost_socks" "stores" {\nname = "stores"\nbastion = local.bastion\nstore_secrets = true\n}' : ''}
`;

/** The ports in those states are fixed, so Terraform runs in a network of its own. */
export async function startSecretRig(root: string, executable?: string) {
  const sshd = await startSshd();
  const workspace = await createWorkspace(root, { executable, providers: [] });
  writeFiles(workspace.home, {
    plain: sshd.key.privateKey,
    locked: readFileSync((await encrypt(sshd.key, PASSPHRASE)).file),
    '.ssh/config': `HostName 127.0.0.1\nPort ${sshd.port}\nHostKeyAlias bastion\n`,
  });
  workspace.wrapper = await isolateExcept(sshd.port);
  return { sshd, workspace };
}
