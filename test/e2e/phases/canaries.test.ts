// Each sensitive attribute of a tunnel's own settings gets a value of its own, which must turn up in no file.
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Attribute, Attributes } from '../../../src/model/schema.ts';
import { OWN_SETTINGS } from '../../../src/provider/secrets.ts';
import { INSTANCE, REGION, startAws } from '../../support/aws.ts';
import { BASTION_ID, CLIENT, TENANT, VM_ID } from '../../support/azure.ts';
import { PLACE } from '../../support/google.ts';
import {
  createWorkspace,
  freePort,
  hcl,
  startHttpTarget,
  startSshd,
  type Workspace,
} from '../../support/index.ts';

/** What a block needs besides its secrets. A new block that needs nothing has no entry. */
async function otherSettings(bastion: object): Promise<Record<string, object>> {
  const role_arn = 'arn:aws:iam::123456789012:role/deploy';
  const instance = { instance_id: INSTANCE, region: REGION };
  return {
    bastion: { ...bastion, connect_timeout: '1s' },
    via: bastion,
    aws_ssm: instance,
    aws_instance_connect: instance,
    gcp_iap: PLACE,
    azure_bastion: { bastion_id: BASTION_ID, target_id: VM_ID, tenant_id: TENANT, client_id: CLIENT },
    assume_role: { role_arn },
    assume_role_with_web_identity: { role_arn },
    kubernetes: { host: `https://127.0.0.1:${await freePort()}` },
    exec: { api_version: 'client.authentication.k8s.io/v1', command: '/bin/false' },
  };
}

class Canaries {
  /** What to search for, by the setting's place. */
  readonly texts = new Map<string, string>();
  /** Terraform quotes the line of a setting that has a warning, so the values stand elsewhere. */
  readonly locals: string[] = [];
  readonly others: Record<string, object>;
  readonly closedPort: number;

  constructor(others: Record<string, object>, closedPort: number) {
    this.others = others;
    this.closedPort = closedPort;
  }

  /** The first of several shapes that the attribute accepts. */
  valueFor({ type, check }: Attribute, place: string): string {
    const word = `canary${randomBytes(12).toString('hex')}`;
    const pem = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
    const shapes: [unknown, string][] =
      type === 'map of string'
        ? [[{ PLAIN: word }, word]]
        : [
            [word, word],
            [`http://user:${word}@127.0.0.1:${this.closedPort}`, word],
            [pem, pem.split('\n')[1].slice(24)],
          ];
    const [value, text] = shapes.find(([shape]) => !check?.(shape)) ?? [];
    if (text === undefined) throw new Error(`No canary fits ${place}.`);
    this.texts.set(place, text);
    return `local.canary${this.locals.push(`locals { canary${this.locals.length + 1} = ${hcl(value)} }\n`)}`;
  }

  membersOf(name: string, attributes: Attributes, place: string, without: string[]): string {
    const lines = Object.entries(attributes).flatMap(([member, attribute]) => {
      if (without.includes(member)) return [];
      if (typeof attribute.type === 'object') return this.written(member, attribute, place, without);
      return attribute.sensitive ? `${member} = ${this.valueFor(attribute, `${place}.${member}`)}` : [];
    });
    const others = Object.entries(this.others[name] ?? {}).map(([key, value]) => `${key} = ${hcl(value)}`);
    return `{\n${[...others, ...lines].join('\n')}\n}`;
  }

  written(name: string, { type }: Attribute, parent: string, without: string[] = []): string {
    const members = this.membersOf(name, type.attributes, `${parent}.${name}`, without);
    return (
      { single: `${name} = ${members}`, list: `${name} = [${members}]` }[type.nesting] ?? `${name} ${members}`
    );
  }

  /** In base64, a text has three spellings, by where it begins. */
  foundIn(workspace: Workspace): string[] {
    const spellings = (text: string) => [
      text,
      ...[0, 1, 2].map((shift) => btoa('x'.repeat(shift) + text).slice(4, -4)),
    ];
    const files = readdirSync(workspace.folder, { recursive: true, withFileTypes: true })
      .filter(
        (entry) =>
          entry.isFile() && !entry.name.endsWith('.tf') && !entry.name.startsWith('terraform-provider'),
      )
      .map((entry) => join(entry.parentPath, entry.name));
    return files.flatMap((file) => {
      const content = readFileSync(file, 'latin1');
      const found = [...this.texts].filter(([, text]) =>
        spellings(text).some((one) => content.includes(one)),
      );
      return found.map(([place]) => `${place} in ${file.slice(workspace.folder.length)}`);
    });
  }
}

test.each(['terraform-1.15.5', 'opentofu-1.11.5'] as const)(
  'on %s no secret reaches the state, its backup, a log or the runtime folder',
  async (core) => {
    const [sshd, web, aws] = await Promise.all([startSshd(), startHttpTarget(), startAws()]);
    const canaries = new Canaries(await otherSettings(sshd.settings), await freePort());
    const tunnel = (form: string, label: string, name: string, rest: string, without?: string[]) =>
      `${form} "${name === 'kubernetes' ? 'jumphost_kubernetes' : 'jumphost_ssh'}" "${label}" {
        name = "${form} ${label}"
        ${name === 'bastion' ? '' : 'bastion = { connect_timeout = "1s" }'}
        ${canaries.written(name, OWN_SETTINGS[name], `${form}.${label}`, without)}
        ${rest}
      }\n`;
    // No server takes these secrets, so they only fail to log in, or are disabled. A key with no certificate gives no route.
    // Google's two secrets exclude each other, so they take turns.
    const ofEveryBlock = (form: string, isEnabled: boolean) =>
      Object.keys(OWN_SETTINGS).map((name) =>
        tunnel(
          form,
          `${name}_${isEnabled}`,
          name,
          `url = "http://web.default.svc"\nenabled = ${isEnabled}`,
          isEnabled ? ['client_key', 'credentials'] : ['access_token'],
        ),
      );
    const lasting = ['resource', 'data', 'ephemeral'].flatMap((form) => [
      tunnel(form, 'live', 'bastion', `url = "${web.url}"`, ['proxy_url']),
      ...ofEveryBlock(form, false),
    ]);
    const root = (round: number) => `${lasting.join('')}
      provider "jumphost" ${canaries.membersOf('bastion', OWN_SETTINGS.bastion.type.attributes, `provider${round}`, ['proxy_url'])}
      resource "jumphost_ssh" "inherits" { url = "${web.url}" }
      resource "null_resource" "request" {
        triggers = { round = ${round} }
        provisioner "local-exec" { command = "curl -fsS \${jumphost_ssh.live.local_url}" }
        # Most of the runtime folder is there only during a run.
        provisioner "local-exec" { command = "mkdir during${round} && cp $JUMPHOST_RUNTIME_DIR/*.ports during${round}" }
      }
`;
    // Whatever is meant for Google or Azure ends at a closed port.
    const closed = `127.0.0.1:${canaries.closedPort}`;
    const env = { ...aws.endpoints, HTTPS_PROXY: `http://${closed}`, GCE_METADATA_HOST: closed };
    const workspace = await createWorkspace('', { core, providers: ['null'], env });
    Object.assign(workspace.env, { TF_LOG_PROVIDER: 'trace', TF_LOG_PATH: join(workspace.folder, 'log') });
    const write = (text: string) => workspace.write(text + canaries.locals.join(''));
    const run = async (...args: string[]) => {
      const { text } = await workspace.succeed(args);
      await workspace.nothingLeft();
      expect([...canaries.texts].filter(([, canary]) => text.includes(canary))).toEqual([]);
      expect(canaries.foundIn(workspace)).toEqual([]);
      return text;
    };

    const first = root(1);
    await write(first + ofEveryBlock('resource', true).join(''));
    expect(await run('plan', '-json')).toMatch(/"severity":"warning"/);
    await write(first);
    await run('apply', '-auto-approve');
    await write(root(2));
    await run('apply', '-auto-approve', '-replace=jumphost_ssh.live');
    await run('show', '-json');
    await run('destroy', '-auto-approve');
    expect(web.requests).toHaveLength(2);

    // The search finds what is there, also inside `resume`.
    await write(tunnel('resource', 'stored', 'bastion', 'port = 1\nenabled = false\nstore_secrets = true'));
    await workspace.apply();
    await workspace.nothingLeft();
    expect(canaries.foundIn(workspace)).toContain(
      'resource.stored.bastion.via.private_key in /root/terraform.tfstate',
    );
  },
);
