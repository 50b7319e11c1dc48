// Proves the stand-in's login and resource manager with the real hashicorp/azurerm.
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { loginsOf } from '../support/azure-logins.ts';
import { azureBlock, startAzure, SUBSCRIPTION } from '../support/azure.ts';
import { createWorkspace, expression, ROOT, startHttpTarget } from '../support/index.ts';

const READ_BASTION = `
  provider "azurerm" {
    features {}
    subscription_id                 = "${SUBSCRIPTION}"
    resource_provider_registrations = "none"
  }
  data "azurerm_bastion_host" "hub" {
    name                = "hub"
    resource_group_name = "main"
  }\n`;
const QUIET = { ARM_PROVIDER_ENHANCED_VALIDATION: 'false' };

test('azurerm logs in as the provider does, in each set-up', async () => {
  const azure = await startAzure();
  const workspace = await createWorkspace(READ_BASTION, { providers: ['azurerm'], env: QUIET });

  const { found, expected } = await loginsOf(azure, async (env) => {
    // azurerm looks for the CLI even where ARM_USE_CLI is false.
    const { code } = await workspace.run(['plan'], { env: { PATH: workspace.temp, ...env } });
    return code === 0;
  });

  expect(found).toEqual(expected);
});

test("a root that works with azurerm needs only the bastion's id", async () => {
  const web = await startHttpTarget();
  const azure = await startAzure({ ports: { 80: web.port } });
  const workspace = await createWorkspace(
    `${READ_BASTION}
    data "jumphost_azure_bastion" "web" {
      url = "http://localhost/through"
      ${azureBlock({ bastion_id: expression('data.azurerm_bastion_host.hub.id') })}
    }
    data "http" "web" { url = data.jumphost_azure_bastion.web.local_url }
    output "hub" { value = data.azurerm_bastion_host.hub }`,
    { providers: ['azurerm', 'http'], env: { ...azure.env, ...QUIET } },
  );

  await workspace.apply();

  expect(web.requests).toEqual(['/through']);
  expect(workspace.outputs().hub).toMatchObject({
    sku: 'Standard',
    dns_name: azure.resources.bastion.dnsName,
    tunneling_enabled: true,
    ip_connect_enabled: true,
  });
});

test('the example for AKS is valid', async () => {
  const workspace = await createWorkspace({}, { providers: ['azurerm', 'kubernetes'] });
  rmSync(join(workspace.root, 'versions.tf'));
  cpSync(join(ROOT, 'examples/private-aks'), workspace.root, {
    recursive: true,
    filter: (path) => !path.includes('/.terraform'),
  });
  await workspace.succeed(['get']);

  const { stdout } = await workspace.run(['validate', '-json']);

  expect(JSON.parse(stdout)).toMatchObject({ valid: true, diagnostics: [] });
});
