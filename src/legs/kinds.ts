import type { LegFactory } from '../dial/dialer.ts';
import { awsInstanceConnectKind } from './aws-instance-connect/kind.ts';
import { awsSsmKind } from './aws-ssm/kind.ts';
import { azureBastionKind } from './azure-bastion/kind.ts';
import { commandKind } from './command/kind.ts';
import { directKind } from './direct/kind.ts';
import { gcpIapKind } from './gcp-iap/kind.ts';
import type { LegKind } from './kind.ts';
import { kubernetesKind } from './kubernetes/kind.ts';
import { proxyKind } from './proxy/kind.ts';
import { sshKind } from './ssh/kind.ts';

// prettier-ignore
export const LEG_KINDS: readonly LegKind[] = [
  sshKind,
  proxyKind,
  commandKind,
  directKind,
  awsSsmKind,
  awsInstanceConnectKind,
  gcpIapKind,
  azureBastionKind,
  kubernetesKind,
];

export function legKind(name: string): LegKind {
  const kind = LEG_KINDS.find((one) => one.name === name);
  if (!kind) throw new Error(`There is no kind of leg named ${name}.`);
  return kind;
}

export const LEGS: LegFactory = {
  secrets: (spec) => legKind(spec.kind).secrets(spec),
  load: (spec, context) => legKind(spec.kind).load(spec, context),
};
