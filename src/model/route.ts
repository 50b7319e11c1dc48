import type { Problem } from './problem.ts';

export const DEFAULT_CONNECT_TIMEOUT_MS = 30_000;

/** One step of a path, as plain JSON. Each kind of leg in src/legs adds the fields that it needs. */
export interface LegSpec {
  readonly kind: string;
  /** Holds no secret: it shows in messages and `status`, and goes into the sidecar's file names. */
  readonly name: string;
  /**
   * The far end, where files and variables can pick it behind the configuration's back, as a kubeconfig does. It
   * holds no secret, goes into `tunnelKey`, and must be the same when a saved plan is applied.
   */
  readonly identity?: string;
  /** It only carries the leg above it, as a proxy does, and so is not counted as a hop. */
  readonly isCarrier?: boolean;
}

/** Legs from first to last. Each is established over the one before it. */
export type Path = readonly LegSpec[];

/**
 * All that is needed to reach a tunnel's targets, as plain JSON. File names are absolute and tokens are
 * expanded, so whoever dials takes nothing from its own environment. route-sharing.ts says which routes share a sidecar.
 */
export interface Route {
  /** Alternatives in order of preference; never empty. */
  readonly paths: readonly Path[];
  readonly beforeConnect?: Command;
  /** ssh_config's `Match exec`, which may renew a certificate and so runs at each dial. Its answers are in `paths` already. */
  readonly reruns?: readonly DigestedCommand[];
  readonly askpass?: Askpass;
  /** Limit for a whole open, retries included. */
  readonly connectTimeoutMs: number;
  readonly retryLogin: boolean;
  readonly lingerMs: number;
}

/** Run without a shell: for ssh_config's ProxyCommand, `argv` already names one. */
export interface Command {
  readonly argv: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** The names in `env` whose values are secrets, to be kept out of errors. */
  readonly sensitive?: readonly string[];
  readonly cwd: string;
  /** The arguments are quoted already, for cmd.exe. */
  readonly isVerbatim?: boolean;
  /** Names it in errors, such as `proxy_command (aws)`. Arguments may hold secrets, so it has none. */
  readonly label: string;
}

export interface DigestedCommand extends Command {
  /** Of all that can change what it does. It stands for the command where routes are compared. */
  readonly digest: string;
}

/** `SSH_ASKPASS`. The prompt is appended to its arguments. */
export interface Askpass extends DigestedCommand {
  /** It is asked even where there is a terminal. */
  readonly isPreferred: boolean;
}

/** Where those who dial a route report to. */
export interface RouteObserver {
  log(message: string): void;
  warn(problem: Problem): void;
}

/** Undefined if no leg has an `identity`, as with plain SSH. */
export function identityOf({ paths: [path = []] }: Route): string | undefined {
  const identities = path.flatMap(({ identity }) => identity ?? []);
  return identities.length > 0 ? identities.join(' -> ') : undefined;
}

export function hopsOf(path: Path): Path {
  return path.filter(({ isCarrier }) => !isCarrier);
}

/** `deploy@bastion:22`, with its place in the path when there are several hops. */
export function describeHop(path: Path, leg: LegSpec): string {
  const hops = hopsOf(path);
  const place = hops.indexOf(leg) + 1;
  return hops.length === 1 || place === 0 ? leg.name : `${leg.name} (${place} of ${hops.length})`;
}

export function describeFirstHop({ paths: [path = []] }: Route): string | undefined {
  const [first] = hopsOf(path);
  return first && describeHop(path, first);
}

export function describePath(path: Path): string {
  return path.map(({ name }) => name).join(' -> ');
}

export function describeRoute(route: Route): string {
  return route.paths.map((path) => describePath(hopsOf(path))).join(', or ');
}
