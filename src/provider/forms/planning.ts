import type { HostKeys } from '../../model/host-keys.ts';
import type { Call, WithPrivate } from '../../plugin/provider.ts';
import type { Bastion } from '../../settings/bastion.ts';
import type { ProviderContext } from '../context.ts';
import type { DescribedTunnel } from '../keys.ts';
import type { TunnelKind } from '../kinds/kind.ts';
import type { TunnelDraft } from '../tunnel-values.ts';

/** One call to plan a resource. */
export interface Planning {
  readonly context: ProviderContext;
  readonly kind: TunnelKind;
  readonly config: TunnelDraft;
  readonly call: Call;
  /** Those of the state. */
  readonly hostKeys: HostKeys | undefined;
  readonly renewedHops: readonly string[] | undefined;
}

export type Plan = WithPrivate<TunnelDraft> & { readonly replaceFor?: readonly string[] };

export interface KnownTunnel extends DescribedTunnel {
  readonly bastion: Bastion;
  readonly key: string;
}
