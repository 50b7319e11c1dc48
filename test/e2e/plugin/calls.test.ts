import { ExtData } from '@msgpack/msgpack';
import { createWorkspace, hcl, startEchoTarget, startSshd } from '../../support/index.ts';
import {
  launchPlugin,
  packed,
  unpacked,
  useSilentBastion,
  WIRE_UNKNOWN,
} from '../../support/plugin-client.ts';

const typeName = 'jumphost_ssh';
const REFINED_UNKNOWN = new ExtData(12, Uint8Array.of(0x81, 0x01, 0xc2));

test('the metadata names the blocks that the schema describes', async () => {
  const { call } = await launchPlugin();
  const [metadata, schema] = [await call('GetMetadata'), await call('GetProviderSchema')];
  const names = (blocks) => blocks.map((block) => block.typeName);

  expect(names(metadata.resources)).toContain(typeName);
  expect(names(metadata.resources)).toEqual(Object.keys(schema.resourceSchemas));
  expect(names(metadata.dataSources)).toEqual(Object.keys(schema.dataSourceSchemas));
  expect(names(metadata.ephemeralResources)).toEqual(Object.keys(schema.ephemeralResourceSchemas));
  expect(schema.serverCapabilities).toEqual({ planDestroy: true, getProviderSchemaOptional: true });
});

test('unknowns at any depth pass validation, and stay unknown in the plan', async () => {
  const { call } = await launchPlugin();
  const bastion = {
    hostname: REFINED_UNKNOWN,
    via: [WIRE_UNKNOWN, { hostname: 'outer.invalid', port: REFINED_UNKNOWN }],
    proxy_command: ['connect', WIRE_UNKNOWN],
    command_env: { TOKEN: WIRE_UNKNOWN },
  };
  const config = packed({ port: 80, bastion });
  await call('ConfigureProvider', { terraformVersion: '1.15.5', config: packed({}) });

  expect(await call('ValidateResourceConfig', { typeName, config })).toEqual({ diagnostics: [] });
  const plan = await call('PlanResourceChange', {
    typeName,
    config,
    proposedNewState: config,
    priorState: packed(null),
  });
  expect(plan.diagnostics).toEqual([]);
  const unknown = { type: 0 };
  expect(unpacked(plan.plannedState)).toMatchObject({
    local_port: unknown,
    bastion: { hostname: unknown, via: [unknown, { port: unknown }], proxy_command: ['connect', unknown] },
  });
});

test.each(['ValidateDataResourceConfig', 'ReadDataSource', 'PlanResourceChange', 'OpenEphemeralResource'])(
  '%s refuses a bad value at its path',
  async (method) => {
    const { call } = await launchPlugin();
    const via = [{ hostname: 'outer.invalid', port: 70_000 }];
    const config = packed({ port: 80, bastion: { hostname: 'inner.invalid', via } });
    const steps = [
      { attributeName: 'bastion' },
      { attributeName: 'via' },
      { elementKeyInt: 0 },
      { attributeName: 'port' },
    ];

    const { diagnostics } = await call(method, { typeName, config, proposedNewState: config });
    expect(diagnostics).toMatchObject([
      { severity: 'ERROR', summary: 'Invalid setting', attribute: { steps } },
    ]);
  },
);

test('StopProvider cancels a read that waits for a silent bastion, and later calls are served', async () => {
  const { call } = await launchPlugin();
  const dialled = await useSilentBastion(call);
  const read = call('ReadDataSource', { typeName, config: packed({ port: 80 }) });
  await dialled();

  await call('StopProvider');
  expect((await read).diagnostics).toMatchObject([{ severity: 'ERROR', summary: 'Cancelled' }]);
  expect(await call('ValidateProviderConfig', { config: packed({}) })).toEqual({ diagnostics: [] });
});

test("a message beyond gRPC's usual 4 MiB is read", async () => {
  const { call } = await launchPlugin();
  const config = packed({ port: 0, password: 'x'.repeat(10_000_000) });
  const { diagnostics } = await call('ValidateProviderConfig', { config });
  expect(diagnostics).toContainEqual(
    expect.objectContaining({ attribute: { steps: [{ attributeName: 'port' }] } }),
  );
});

test('Terraform is told of a null element, and of an import, in plain words', async () => {
  const workspace = await createWorkspace(`
    provider "jumphost" { proxy_command = ["connect", null] }
    resource "jumphost_ssh" "db" { port = 5432 }
  `);
  expect((await workspace.fail(['validate'])).text).toContain('proxy_command[1] is null');

  await workspace.write('resource "jumphost_ssh" "db" { port = 5432 }');
  expect((await workspace.fail(['import', 'jumphost_ssh.db', 'x'])).text).toContain('Nothing to import');
});

test('text with a byte order mark comes back to Terraform unchanged', async () => {
  const [sshd, echo] = await Promise.all([startSshd(), startEchoTarget()]);
  const bastion = {
    ...sshd.settings,
    private_key_file: undefined,
    private_key: `\ufeff${sshd.key.privateKey}`,
  };
  const workspace = await createWorkspace(`
    resource "jumphost_ssh" "echo" {
      port    = ${echo.port}
      bastion = ${hcl(bastion)}
    }
  `);
  await workspace.apply();
  expect((await workspace.plan()).empty).toBe(true);
});
