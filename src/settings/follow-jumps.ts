import { LIMITS } from '../model/limits.ts';
import { JumphostError } from '../model/problem.ts';
import type { HostLookup, ProxyOrigin } from './ssh-config/evaluate.ts';
import { lookUpHost, type HostConfig } from './ssh-config/host-config.ts';
import { configError } from './ssh-config/lines.ts';
import type { WrittenHop } from './written-hop.ts';

interface ChainLink {
  readonly written: WrittenHop;
  readonly config: HostConfig;
}

/**
 * Looks up each hop in ssh_config and puts the ProxyJump hosts in front. As with `ssh -J a,b c`, only the
 * first hop's own ProxyJump or ProxyCommand counts, and not even that if `firstWay` is `given`.
 */
export async function followJumps(
  hops: readonly WrittenHop[],
  firstWay: ProxyOrigin,
  lookup: HostLookup,
): Promise<[ChainLink, ...ChainLink[]]> {
  const pending = [...hops];
  const chain: ChainLink[] = [];
  const followed = new Set<string>();
  for (let written = pending.pop(); written; written = pending.pop()) {
    if (chain.length + pending.length >= LIMITS.hops) throw tooManyHops();
    const config = await lookUpHost(written, pending.length === 0 ? firstWay : 'given', lookup);
    chain.unshift({ written, config });
    if (!config.proxyJump) continue;

    const destination = JSON.stringify([written.host, config.port, config.username]);
    if (followed.has(destination)) {
      throw configError(
        config.proxyJump.line,
        `ProxyJump goes round in a loop: ${written.host} is reached through itself.`,
        `Exempt the jump host, as in "Host * !${written.host}", or give it "ProxyJump none" further up.`,
      );
    }
    followed.add(destination);
    if (config.proxyJump.hops.length >= LIMITS.hops) throw tooManyHops();
    pending.push(...config.proxyJump.hops);
  }
  return chain as [ChainLink, ...ChainLink[]];
}

function tooManyHops(): JumphostError {
  return new JumphostError({
    code: 'limit',
    cause: `The route has more than ${LIMITS.hops} hops.`,
    remedy: 'Shorten via, or the chain of ProxyJump in ssh_config.',
  });
}
