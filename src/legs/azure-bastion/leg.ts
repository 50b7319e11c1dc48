import type { Leg, LegContext } from '../../dial/leg.ts';
import { AzureClient } from './client.ts';
import { fetchEntraLogin } from './entra-login.ts';
import { BastionLink } from './link.ts';
import { findBastion, findTarget } from './resources.ts';
import type { AzureBastionSpec } from './spec.ts';

export function azureBastionLeg(spec: AzureBastionSpec, context: LegContext): Leg {
  let client: AzureClient | undefined;
  return {
    async establish(below, attempt) {
      client ??= new AzureClient(spec, below, context);
      attempt.passed('login', `credentials: ${await client.logIn(attempt)}`);
      const host = await findBastion(client, spec, attempt);
      const target = await findTarget(client, spec, attempt);
      context.log(`${context.hop}: found ${target.names[0]}, through ${host}.`);
      attempt.passed('resolve', `${target.names[0]}, through ${host}`);
      const { hostname, sshScope, credential } = spec;
      const farEnd = {
        naming: { placeholder: hostname, found: hostname.replace(/azure$/, `${target.uniqueId}.azure`) },
        ...(sshScope && (await fetchEntraLogin(client, credential, sshScope, attempt))),
      };
      return new BastionLink({ spec, context, client, host, target, farEnd });
    },
  };
}
