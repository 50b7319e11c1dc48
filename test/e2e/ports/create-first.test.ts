// With create_before_destroy, a tunnel is deleted only after the dependents of its replacement have used its port.
import { createWorkspace, freePort, providerBlock } from '../../support/index.ts';
import { dependent, startSite } from '../../support/sites.ts';

let site;
beforeAll(async () => {
  site = await startSite('staging');
});

/** Applies a root with a fixed port, and then configures a replacement to another target. */
async function replacing({ count = 1, isKnown = true, more = () => '', timeout = '10s' } = {}) {
  const first = await freePort();
  const main = (name, host, port = first) => `
    ${providerBlock({ ...site.settings, connect_timeout: timeout })}
    resource "terraform_data" "host" { input = "${host}" }
    resource "jumphost_ssh" "db" {
      count      = ${count}
      name       = "${name}"
      url        = "http://\${terraform_data.host.${isKnown ? 'input' : 'output'}}"
      local_port = ${port}
      lifecycle { create_before_destroy = true }
    }
    ${dependent('role', 'jumphost_ssh.db[0].local_address', 'triggers_replace = jumphost_ssh.db[0].id')}`;
  const workspace = await createWorkspace(main('first', '10.0.0.5'));
  await workspace.apply();
  site.takeRequests();
  await workspace.write(main('second', '10.0.0.6') + more(first));
  const move = async () => workspace.write(main('second', '10.0.0.6', await freePort()));
  return { workspace, move, main };
}

test.each(['apply', 'applySavedPlan'])('-replace passes the port on in %s', async (apply) => {
  const { workspace, main } = await replacing();

  await workspace.write(main('first', '10.0.0.5'));
  await workspace[apply]('-replace=jumphost_ssh.db[0]');
  expect(site.takeRequests()).toEqual(['10.0.0.5/role/create', '10.0.0.5/role/destroy']);

  await workspace.write(main('first', '10.0.0.6'));
  await workspace[apply]('-replace=jumphost_ssh.db[0]');
  expect(site.takeRequests()).toContain('10.0.0.6/role/create');
});

test.each(['apply', 'applySavedPlan'])(
  'a tunnel that a failed apply has left deposed gives way in %s',
  async (apply) => {
    const failing = `
    resource "terraform_data" "failing" {
      input = jumphost_ssh.db[0].id
      lifecycle { create_before_destroy = true }
      provisioner "local-exec" { command = "false" }
    }`;
    const { workspace, main } = await replacing({ more: () => failing });
    await workspace.fail(['apply', '-auto-approve']);
    expect(workspace.state()).toContain('"deposed"');
    site.takeRequests();
    await workspace.write(
      main('second', '10.0.0.6') + dependent('later', 'jumphost_ssh.db[0].local_address'),
    );

    await workspace[apply]();

    expect(site.takeRequests()).toContain('10.0.0.6/later/create');
    expect(workspace.state()).not.toContain('"deposed"');
  },
);

describe('in a saved plan', () => {
  test.each([
    ['its replacement', {}],
    ['a replacement whose target is known only after apply', { isKnown: false }],
    ['the replacements of equal tunnels', { count: 3 }],
    ['such replacements whose target is known only after apply', { count: 3, isKnown: false }],
  ])('the port passes on to %s', async (_, options) => {
    const { workspace } = await replacing(options);

    await workspace.applySavedPlan();

    expect(site.takeRequests()).toEqual(['10.0.0.5/role/destroy', '10.0.0.6/role/create']);
  });

  test('the port leads nowhere, with a warning, while another block may yet be the replacement', async () => {
    const more = (port) => `
      resource "jumphost_ssh" "late" {
        url        = "http://\${terraform_data.host.output}"
        local_port = ${port}
        depends_on = [terraform_data.role]
      }`;
    const { workspace, move } = await replacing({ more, timeout: '3s' });
    await workspace.plan('-out=plan');

    const { text } = await workspace.fail(['apply', 'plan']);

    expect(text).toMatch(/Warning: .*"first" at 127.0.0.1:\d+ to 10.0.0.5:80 is being replaced/);
    expect(site.takeRequests()).toEqual(['10.0.0.5/role/destroy']);
    await move();
    await workspace.applySavedPlan();
    expect(site.takeRequests()).toEqual(['10.0.0.6/role/create']);
  });
});

describe('without a saved plan', () => {
  test.each([1, 3])('the port passes on to %i equal replacements', async (count) => {
    const { workspace } = await replacing({ count });

    await workspace.apply();

    expect(site.takeRequests()).toContain('10.0.0.6/role/create');
  });

  test('a replacement whose target is known only after apply is refused, until it has another port', async () => {
    const { workspace, move } = await replacing({ isKnown: false });

    const { text } = await workspace.fail(['apply', '-auto-approve']);
    expect(text).toMatch(/Error: The port is in use.*named "first".*use another `local_port`/);
    await move();
    await workspace.apply();

    expect(site.takeRequests()).toEqual(['10.0.0.5/role/destroy', '10.0.0.6/role/create']);
  });
});
