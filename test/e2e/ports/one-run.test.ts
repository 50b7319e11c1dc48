import {
  childrenOf,
  createWorkspace,
  expression,
  freePort,
  hcl,
  procFile,
  providerBlock,
  startGate,
  waitFor,
} from '../../support/index.ts';
import { sidecarLog } from '../../support/held-tunnels.ts';
import { dependent, SITE_PROXY, startGateway, startSite, underOneName } from '../../support/sites.ts';

let staging, production;
beforeAll(async () => {
  [staging, production] = await Promise.all([startSite('staging'), startSite('production')]);
});
beforeEach(() => [staging, production].forEach((site) => site.takeRequests()));

describe('two aliases with one hostname', () => {
  const byArgument = (site) => ({ proxy_command: [...SITE_PROXY, site.gate] });
  const byVariable = (site) => ({ proxy_command: SITE_PROXY, command_env: { SITE: site.gate } });

  function aliases(sites, { way = byArgument, more = () => '', round = 1 } = {}) {
    const shared = underOneName([staging, production]);
    const alias = (site) => `
      ${providerBlock({ alias: site.name, ...shared, private_key: site.sshd.key.privateKey, ...way(site) })}
      resource "jumphost_ssh" "${site.name}" {
        provider = jumphost.${site.name}
        url      = "http://10.0.0.5"
        ${more(site)}
      }
      ${dependent(site.name, `jumphost_ssh.${site.name}.local_address`, `triggers_replace = ${round}`)}
      output "${site.name}" { value = jumphost_ssh.${site.name}.local_port }`;
    return sites.map(alias).join('') + '\n';
  }

  /** Plans the second tunnel only once the plugin of the first has exited. */
  async function applyWithOneLate(sites, options, core?) {
    const gate = await startGate();
    const more = (site) => (site === sites[1] ? 'depends_on = [data.http.gate]' : '');
    const workspace = await createWorkspace(aliases(sites, { ...options, more }) + gate.block({}), { core });
    const apply = workspace.spawn(['apply', '-auto-approve']);
    await gate.reached(apply);
    await apply.until('the first tunnel was planned', () => /Opened 127/.test(sidecarLog(workspace)));
    await waitFor('its plugin to exit', () => pluginsOf(apply) <= 1);
    gate.open();
    await apply.succeeded();
    return workspace;
  }
  const pluginsOf = ({ pid }) =>
    childrenOf(pid).filter((child) => procFile(child, 'cmdline').includes('provider-jumphost')).length;

  function expectEachAtItsOwn(sites, ...steps) {
    for (const site of sites)
      expect(site.takeRequests()).toEqual(steps.map((step) => `10.0.0.5/${site.name}/${step}`));
  }

  test.each(['terraform-1.15.5', 'terraform-1.5.7', 'opentofu-1.11.5'])(
    'and another proxy_command get a port each, on %s',
    async (core) => {
      const workspace = await applyWithOneLate([staging, production], {}, core);

      expectEachAtItsOwn([staging, production], 'create');
      expect(workspace.outputs().staging).not.toBe(workspace.outputs().production);
    },
  );

  test('get a port each though only command_env differs, and both sites have one host key', async () => {
    const clone = await startSite('clone', staging.sshd.hostKey);

    await applyWithOneLate([staging, clone], { way: byVariable });

    expectEachAtItsOwn([staging, clone], 'create');
  });

  test('keep to their own sites through saved plans', async () => {
    const sites = [staging, production];
    const workspace = await createWorkspace(aliases(sites));
    await workspace.applySavedPlan();
    expectEachAtItsOwn(sites, 'create');

    await workspace.write(aliases(sites, { round: 2 }));
    await workspace.applySavedPlan();

    expectEachAtItsOwn(sites, 'create', 'destroy');
  });

  test('get a port each behind a gateway that picks the site by their key', async () => {
    const gateway = await startGateway([staging, production]);

    const workspace = await applyWithOneLate([staging, production], { way: () => gateway });

    expectEachAtItsOwn([staging, production], 'create');
    expect(workspace.outputs().staging).not.toBe(workspace.outputs().production);
  });

  test('whose state records one port for both reach neither site through it, and one is moved', async () => {
    const sites = [staging, production];
    const workspace = await createWorkspace(aliases(sites));
    await workspace.apply();
    const ports = workspace.outputs();
    const crossed = workspace.state().replace(new RegExp(`\\b${ports.production}\\b`, 'g'), ports.staging);
    await workspace.write({ 'terraform.tfstate': crossed });
    expectEachAtItsOwn(sites, 'create');

    expect((await workspace.fail(['destroy', '-auto-approve'])).text).toContain(
      'the connection went to neither',
    );
    expectEachAtItsOwn(sites);

    await workspace.apply();
    expect(workspace.outputs().staging).not.toBe(workspace.outputs().production);
    await workspace.destroy();
    expectEachAtItsOwn(sites, 'destroy');
  });

  test('get no port in common within one run of `terraform test`', async () => {
    const port = await freePort();
    const sites = [staging, production];
    const more = (site) =>
      `local_port = ${port}\n${site === production ? 'depends_on = [terraform_data.staging]' : ''}`;
    const workspace = await createWorkspace({
      'main.tf': aliases(sites, { more }),
      'main.tftest.hcl': 'run "both" {}',
    });

    expect((await workspace.fail(['test'])).text).toMatch(
      /Error: The port is in use.*Give each its own `local_port`/,
    );
    expectEachAtItsOwn(sites);
  });
});

describe('a configured port', () => {
  const keyed = (port, targets) => `
    ${providerBlock(staging.settings)}
    resource "jumphost_ssh" "db" {
      for_each   = ${hcl(targets)}
      url        = "http://\${each.value}"
      local_port = ${port}
    }
    ${dependent('role', 'each.value.local_address', 'for_each = jumphost_ssh.db')}`;

  test('does not pass to a new key while the old one has dependents to destroy', async () => {
    const port = await freePort();
    const workspace = await createWorkspace(keyed(port, { old: '10.0.0.5' }));
    await workspace.apply();
    staging.takeRequests();
    await workspace.write(keyed(port, { new: '10.0.0.6' }));

    for (const parallelism of [1, 10]) {
      const { text } = await workspace.fail(['apply', '-auto-approve', `-parallelism=${parallelism}`]);
      expect(text).toMatch(/Error: The port is in use.*Apply the removal or move first/);
    }
    expect(staging.takeRequests()).toEqual([]);

    // With the same target it may, and after the removal with any.
    await workspace.write(keyed(port, { renamed: '10.0.0.5' }));
    await workspace.apply();
    expect(staging.takeRequests()).toEqual(['10.0.0.5/role/create', '10.0.0.5/role/destroy']);
  });

  test.each([
    ['an apply', (workspace, ...args) => workspace.apply(...args)],
    ['a saved plan', (workspace, ...args) => workspace.applySavedPlan(...args)],
  ])('passes to the replacement of its own block, in %s', async (_, apply) => {
    const port = await freePort();
    const main = (name, host) => `
      ${providerBlock(staging.settings)}
      resource "terraform_data" "host" { input = "${host}" }
      resource "jumphost_ssh" "db" {
        name       = "${name}"
        url        = "http://\${terraform_data.host.output}"
        local_port = ${port}
      }
      ${dependent('role', 'jumphost_ssh.db.local_address', 'triggers_replace = jumphost_ssh.db.id')}`;
    const workspace = await createWorkspace(main('first', '10.0.0.5'));
    await workspace.apply();
    staging.takeRequests();

    await workspace.write(main('second', '10.0.0.6'));
    await apply(workspace);
    expect(staging.takeRequests()).toEqual(['10.0.0.5/role/destroy', '10.0.0.6/role/create']);

    await workspace.write(main('second', '10.0.0.7'));
    await apply(workspace, '-replace=jumphost_ssh.db');
    expect(staging.takeRequests()).toEqual(['10.0.0.6/role/destroy', '10.0.0.7/role/create']);
  });

  test('does not pass on in a saved plan in which a block with unknown settings asks for it too', async () => {
    const port = await freePort();
    const main = (name, host) => `
      ${providerBlock(staging.settings)}
      resource "jumphost_ssh" "db" {
        name       = "${name}"
        url        = "http://${host}"
        local_port = ${port}
      }`;
    const workspace = await createWorkspace(main('first', '10.0.0.5'));
    await workspace.apply();
    await workspace.write(`${main('second', '10.0.0.6')}
      resource "terraform_data" "host" {
        input      = "10.0.0.6"
        depends_on = [jumphost_ssh.db]
      }
      resource "jumphost_ssh" "rival" {
        url        = "http://\${terraform_data.host.output}"
        local_port = ${port}
      }`);

    await expect(workspace.applySavedPlan()).rejects.toThrow(/gives the port\s+up/);
    // The old block is gone by now.
    await workspace.applySavedPlan();
  });
});

test('equal resources that share a port change their target together', async () => {
  const main = (host) => `
    ${providerBlock(staging.settings)}
    resource "jumphost_ssh" "web" {
      count = 12
      url   = "http://${host}"
    }
    data "http" "web" {
      count = 12
      url   = jumphost_ssh.web[count.index].local_url
    }`;
  const workspace = await createWorkspace(main('10.0.0.5'));
  await workspace.apply();
  staging.takeRequests();

  await workspace.write(main('10.0.0.6'));
  await workspace.applySavedPlan();

  expect(staging.takeRequests()).toEqual(Array(12).fill('10.0.0.6/'));
});

test('a new resource keeps its port when the apply has another token than the plan', async () => {
  const workspace = await createWorkspace(`
    ${providerBlock({
      ...underOneName([staging]),
      private_key_file: staging.sshd.key.file,
      proxy_command: [...SITE_PROXY, staging.gate],
      command_env: { SESSION_TOKEN: expression('terraform.applying ? "second" : "first"') },
    })}
    resource "jumphost_ssh" "web" { url = "http://10.0.0.5" }
    ${dependent('web', 'jumphost_ssh.web.local_address')}`);

  const { text } = await workspace.apply();

  expect(text).not.toContain('Warning');
  expect(staging.takeRequests()).toEqual(['10.0.0.5/web/create']);
  await workspace.nothingLeft();
});
