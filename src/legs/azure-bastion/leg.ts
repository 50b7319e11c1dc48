import type { Leg, LegContext } from '../../dial/leg.ts';
import { AzureClient } from './client.ts';
import { fetchEntraLogin } from './entra-login.ts';
import { BastionLink } from './link.ts';
import { findTarget } from './resources.ts';
import type { AzureBastionSpec } from './spec.ts';

export function azureBastionLeg(spec: AzureBastionSpec, context: LegContext): Leg {
  let client: AzureClient | undefined;
  return {
    async establish(below, attempt) {
      client ??= new AzureClient(spec, below, context);
      attempt.passed('login', `credentials: ${await client.logIn(attempt)}`);
      const target = await findTarget(client, spec, attempt);
      const found = `${target.names[0]}, through ${target.bastionHost}`;
      context.log(`${context.hop}: found ${found}.`);
      attempt.passed('resolve', found);
      const { hostname, sshScope, credential } = spec;
      const farEnd = {
        naming: { placeholder: hostname, found: hostname.replace(/azure$/, `${target.uniqueId}.azure`) },
        ...(sshScope && (await fetchEntraLogin(client, credential, sshScope, attempt))),
      };
      return new BastionLink(spec, context, client, target, farEnd);
    },
  };
}
