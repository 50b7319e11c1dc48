import type { Leg, LegContext } from '../dial/leg.ts';
import type { BastionSettings } from '../model/bastion-settings.ts';
import type { Problem } from '../model/problem.ts';
import type { LegSpec } from '../model/route.ts';
import type { Attributes, Draft, Known } from '../model/schema.ts';
import type { Machine } from '../system/machine.ts';

/** All that the plugin knows of a kind of leg. Its file loads no implementation; only `load` does. */
export interface LegKind<Spec extends LegSpec = LegSpec, A extends Attributes = Attributes> {
  /** The `kind` of its specs. */
  readonly name: Spec['kind'];
  readonly supports: {
    /** It connects to any host and port, and so `direct` can stand in for it. */
    readonly anyHost: boolean;
    readonly halfClose: boolean;
  };
  /** Absent if the flat settings describe the leg, as for SSH. */
  readonly block?: LegBlock<Spec, A>;
  secrets(spec: Spec): readonly string[];
  load(spec: Spec, context: LegContext): Promise<Leg>;
}

/** A block's values, in which null and absent both mean "not set". All are absent if there is no block. */
export type Written<A extends Attributes> = Partial<Known<A>>;

/** The nested block that describes a leg, in the provider block or in a tunnel. */
export interface LegBlock<Spec extends LegSpec = LegSpec, A extends Attributes = Attributes> {
  /** As in HCL, such as `aws_ssm`. */
  readonly name: string;
  readonly description: string;
  readonly attributes: A;
  /** What a resume record may store, such as `region` or `assume_role.role_arn`. */
  readonly recorded: readonly string[];
  /** What cannot pick the machine reached. Any other setting that a record lacks blocks a dial. */
  readonly credentials: readonly string[];
  /** Rules across attributes. A problem's `bastionSetting` starts with the block's name. */
  validate?(draft: Draft<A>): readonly Problem[];
  /** Goes into `tunnelKey`, so it holds no secret, and never changes once it is released. */
  portKey(written: Written<A>, machine: Machine): readonly (string | number | null)[];
  /** Set if the leg leads to SSH's first hop. Gives that hop's name where `hostname` is not set. */
  sshHostname?(written: Written<A>): string | undefined;
  /** Names the switch, such as `os_login`, that is on and makes the cloud pick that hop's user. */
  keylessLogin?(written: Written<A>): string | undefined;
  /** Whether a leg above can reach its server without SSH. Default: `supports.anyHost`. */
  reachesServers?(written: Written<A>): boolean;
  /** Set if the leg may stand on another. Names that kind, or none for this machine's own network. */
  through?(written: Written<A>, isConfigured: (kind: string) => boolean): string | undefined;
  /** A proxy to put beneath the leg. `isFromHere` if the leg stands on this machine's own network. */
  proxy?(spec: Spec, machine: Machine, isFromHere: boolean): LegSpec | undefined;
  /** Set if files or variables can change its specs' `identity`. Finds that from the `recorded` settings alone. */
  identify?(written: Written<A>, machine: Machine): Promise<string>;
  /** Takes from the machine all that the sidecar will need, and connects to nothing. */
  resolve(written: Written<A>, context: ResolveContext): Spec | Promise<Spec>;
}

export interface ResolveContext {
  readonly machine: Machine;
  /** Those beside the block, such as `command_env`. */
  readonly settings: BastionSettings;
  /** The SSH hop that the leg leads to, if it carries SSH. */
  readonly sshHop?: { readonly port: number; readonly username: string };
  readonly signal?: AbortSignal;
}
