import { createWorkspace, hcl, providerBlock } from '../../support/index.ts';
import { dependent, startSite } from '../../support/sites.ts';

let staging, production;
beforeAll(async () => {
  [staging, production] = await Promise.all([startSite('staging'), startSite('production')]);
});
beforeEach(() => [staging, production].forEach((site) => site.takeRequests()));

/** Its dependent is replaced whenever `settings` change. */
const tunnel = (name, settings) => `
  resource "jumphost_ssh" "${name}" {
    ${settings}
  }
  ${dependent(name, `jumphost_ssh.${name}.local_address`, `triggers_replace = ${hcl(settings)}`)}
  output "${name}" { value = jumphost_ssh.${name}.local_port }`;

const main = (hosts) =>
  providerBlock(staging.settings) +
  Object.entries(hosts)
    .map(([name, host]) => tunnel(name, `url = "http://${host}"`))
    .join('');

describe.each([
  ['an apply', (workspace) => workspace.apply()],
  ['a saved plan', (workspace) => workspace.applySavedPlan()],
])('in %s', (_, apply) => {
  async function change(before, after) {
    const workspace = await createWorkspace(before, { providers: [] });
    await workspace.apply();
    const ports = workspace.outputs();
    staging.takeRequests();
    await workspace.write(after);
    await apply(workspace);
    expect((await workspace.plan()).empty).toBe(true);
    return [ports, workspace.outputs()];
  }

  test('one of two equal resources gets a new port with its new url, and its old dependent goes to the old one', async () => {
    const [before, after] = await change(
      main({ db: '10.0.0.5', twin: '10.0.0.5' }),
      main({ db: '10.0.0.6', twin: '10.0.0.5' }),
    );

    expect(staging.takeRequests()).toEqual(['10.0.0.5/db/destroy', '10.0.0.6/db/create']);
    expect([before.db, after.twin]).toEqual([before.twin, before.twin]);
    expect(after.db).not.toBe(before.db);
  });

  test('a new block takes the url that another leaves', async () => {
    await change(main({ db: '10.0.0.5' }), main({ db: '10.0.0.6', old: '10.0.0.5' }));

    expect(staging.takeRequests()).toEqual([
      '10.0.0.5/db/destroy',
      '10.0.0.5/old/create',
      '10.0.0.6/db/create',
    ]);
  });

  test('two resources swap their urls', async () => {
    await change(main({ a: '10.0.0.5', b: '10.0.0.6' }), main({ a: '10.0.0.6', b: '10.0.0.5' }));

    expect(staging.takeRequests()).toEqual([
      '10.0.0.5/a/destroy',
      '10.0.0.5/b/create',
      '10.0.0.6/a/create',
      '10.0.0.6/b/destroy',
    ]);
  });

  test('localhost behind another bastion is another target', async () => {
    const behind = ({ settings }) => tunnel('web', `port = 80\nbastion = ${hcl(settings)}`);

    await change(behind(staging), behind(production));

    expect(staging.takeRequests()).toEqual(['127.0.0.1/web/destroy']);
    expect(production.takeRequests()).toEqual(['127.0.0.1/web/create']);
  });
});

test('under `terraform test`, a target may change to a known one and then to one that is not', async () => {
  const workspace = await createWorkspace({
    'main.tf': `
      ${providerBlock(staging.settings)}
      variable "host" {}
      variable "late" { default = false }
      resource "terraform_data" "host" { input = var.host }
      resource "jumphost_ssh" "db" { url = "http://\${var.late ? terraform_data.host.output : var.host}" }
      resource "terraform_data" "ask" {
        triggers_replace = var.host
        provisioner "local-exec" { command = "curl -sSf \${jumphost_ssh.db.local_url}/\${var.host}" }
      }`,
    'main.tftest.hcl': ['5', '6', '7']
      .map(
        (last) =>
          `run "host_${last}" {\n variables {\n host = "10.0.0.${last}"\n late = ${last === '7'}\n }\n}\n`,
      )
      .join(''),
  });

  await workspace.succeed(['test']);

  expect(staging.takeRequests()).toEqual(['5', '6', '7'].map((last) => `10.0.0.${last}/10.0.0.${last}`));
});
