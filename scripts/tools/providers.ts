import { join } from 'node:path';
import { condaPackage } from './conda.ts';

export const PROVIDERS = {
  aws: { source: 'hashicorp/aws', version: '6.46.0' },
  azurerm: { source: 'hashicorp/azurerm', version: '4.74.0' },
  google: { source: 'hashicorp/google', version: '7.33.0' },
  helm: { source: 'hashicorp/helm', version: '3.1.2' },
  http: { source: 'hashicorp/http', version: '3.6.0' },
  kubernetes: { source: 'hashicorp/kubernetes', version: '3.1.0' },
  null: { source: 'hashicorp/null', version: '3.3.0' },
  postgresql: { source: 'cyrilgdn/postgresql', version: '1.26.0' },
  tls: { source: 'hashicorp/tls', version: '4.3.0' },
} as const;

export type ProviderName = keyof typeof PROVIDERS;

/** Those that `npm test` uses. The others are so large that only test/vendors/ does. */
export const USUAL_PROVIDERS = (Object.keys(PROVIDERS) as ProviderName[]).filter(
  (name) => !['azurerm', 'google'].includes(name),
);

/** This machine as Terraform names it, such as `linux_amd64`. */
export const PLATFORM = `${process.platform.replace('win32', 'windows')}_${process.arch.replace('x64', 'amd64')}`;

/** The path of a provider's executable, which is alone in its folder. */
export async function providerProgram(name: ProviderName): Promise<string> {
  const { version } = PROVIDERS[name];
  const folder = await condaPackage(`terraform-provider-${name}`, version);
  // conda-forge files every provider under hashicorp, whoever publishes it.
  const release = join(folder, 'plugins/registry.terraform.io/hashicorp', name, version, PLATFORM);
  return join(release, `terraform-provider-${name}_v${version}`);
}
