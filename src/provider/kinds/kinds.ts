import { azureBastion } from './azure-bastion.ts';
import { forward } from './forward.ts';
import { iap } from './iap.ts';
import type { TunnelKind } from './kind.ts';
import { kubernetes } from './kubernetes.ts';
import { reverse } from './reverse.ts';
import { socks } from './socks.ts';
import { ssm } from './ssm.ts';

export const KINDS: Readonly<Record<string, TunnelKind>> = {
  jumphost_ssh: forward,
  jumphost_socks: socks,
  jumphost_reverse: reverse,
  jumphost_ssm: ssm,
  jumphost_iap: iap,
  jumphost_azure_bastion: azureBastion,
  jumphost_kubernetes: kubernetes,
};
