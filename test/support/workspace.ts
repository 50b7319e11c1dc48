import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Core, coreProgram, DEFAULT_CORE } from '../../scripts/tools/cores.ts';
import type { ProviderName } from '../../scripts/tools/providers.ts';
import { KEEPER_NAME } from '../../src/control/own-command.ts';
import { Child, type Command, type Result } from './child.ts';
import { onCleanUp, scratchFolder } from './cleanup.ts';
import {
  installFromMirror,
  pluginUnderTest,
  publishedPlugin,
  requiredProviders,
  writeMirror,
} from './plugins.ts';
import { childrenOf, killAll, processesUsing, procFile, signalAll } from './processes.ts';
import { waitFor } from './wait.ts';

/** `undefined` removes a variable. */
export type Environment = Record<string, string | undefined>;

/** The text of main.tf, or files by their path. */
export type Files = string | Record<string, string>;

export interface WorkspaceOptions {
  core?: Core;
  /** Providers beside this one. Default: http, null and tls. */
  providers?: ProviderName[];
  env?: Environment;
  executable?: string;
}

export interface RunOptions {
  env?: Environment;
  cwd?: string;
  /** A command that runs Terraform, which follows as its arguments. */
  wrapper?: Command;
  /** Default: a session of its own. `process.kill(-pid, 'SIGINT')` is then a Ctrl-C, and it asks nothing in the tests' terminal. */
  detached?: boolean;
}

/** A root module, ready to plan, with a HOME, temp folder and runtime folder of its own. */
export async function createWorkspace(files: Files, options: WorkspaceOptions = {}): Promise<Workspace> {
  const { core = DEFAULT_CORE, providers = ['http', 'null', 'tls'] } = options;
  const plugins = [pluginUnderTest(options.executable)];
  for (const name of providers) plugins.push(await publishedPlugin(name, core));

  const workspace = new Workspace(await coreProgram(core), options.env);
  writeMirror(workspace.mirror, plugins);
  installFromMirror(workspace.mirror, workspace.root, plugins);
  await workspace.write({ 'versions.tf': requiredProviders(providers), ...byPath(files) });
  return workspace;
}

const byPath = (files: Files): Record<string, string> =>
  typeof files === 'string' ? { 'main.tf': files } : files;

export class Workspace {
  /** Holds all the folders below. */
  readonly folder = scratchFolder();
  readonly root = join(this.folder, 'root');
  readonly home = join(this.folder, 'home');
  readonly temp = join(this.folder, 'tmp');
  readonly runtime = join(this.folder, 'run');
  readonly mirror = join(this.folder, 'mirror');
  /** The path of `terraform` or `tofu`. */
  readonly program: string;
  /** The whole environment of each run; nothing is inherited. */
  readonly env: Environment;
  /** The `wrapper` of runs that name none. */
  wrapper?: Command;

  constructor(program: string, env: Environment = {}) {
    const cliConfig = join(this.folder, 'terraformrc');
    for (const folder of [this.root, this.home, this.temp, this.mirror]) mkdirSync(folder);
    writeFileSync(
      cliConfig,
      `provider_installation {\n  filesystem_mirror {\n    path = ${JSON.stringify(this.mirror)}\n  }\n}\n`,
    );
    this.program = program;
    this.env = {
      // The bundle finds Node through PATH.
      PATH: `${process.env.JUMPHOST_TEST_EXECUTABLE ? `${dirname(process.execPath)}:` : ''}/usr/bin:/bin`,
      HOME: this.home,
      TMPDIR: this.temp,
      JUMPHOST_RUNTIME_DIR: this.runtime,
      CHECKPOINT_DISABLE: '1',
      TF_CLI_CONFIG_FILE: cliConfig,
      TF_CLI_ARGS: '-no-color',
      ...env,
    };
    onCleanUp(() => killAll(this.processes()));
  }

  /** Writes files into the root module, and installs the local modules that they call. */
  async write(files: Files): Promise<void> {
    const entries = Object.entries(byPath(files));
    for (const [path, text] of entries) {
      mkdirSync(dirname(join(this.root, path)), { recursive: true });
      writeFileSync(join(this.root, path), text);
    }
    if (entries.some(([, text]) => /^\s*module "/m.test(text))) await this.succeed(['get']);
  }

  /** Starts Terraform, with its input left open. */
  spawn(
    args: string[],
    {
      env,
      cwd = this.root,
      wrapper = this.wrapper,
      detached = process.platform !== 'win32',
    }: RunOptions = {},
  ): Child {
    const command: Command = wrapper ? [...wrapper, this.program, ...args] : [this.program, ...args];
    return new Child(command, { cwd, env: { ...this.env, ...env }, detached });
  }

  /** Runs Terraform to its end, whatever its exit code. */
  run(args: string[], options?: RunOptions): Promise<Result> {
    return this.start(args, options).finished;
  }

  /** Runs Terraform, and throws with its output if it fails. So do the methods below. */
  succeed(args: string[], options?: RunOptions): Promise<Result> {
    return this.start(args, options).succeeded();
  }

  /** Runs Terraform, and throws with its output unless it fails. */
  fail(args: string[], options?: RunOptions): Promise<Result> {
    return this.start(args, options).succeeded([1]);
  }

  /** The real `init`, checksums included. Only tests of installing, and benchmarks, need it. */
  init(...args: string[]): Promise<Result> {
    for (const name of ['.terraform', '.terraform.lock.hcl']) {
      rmSync(join(this.root, name), { recursive: true, force: true });
    }
    return this.succeed(['init', ...args]);
  }

  async plan(...args: string[]): Promise<Result & { empty: boolean }> {
    const result = await this.start(['plan', '-detailed-exitcode', ...args]).succeeded([0, 2]);
    return { ...result, empty: result.code === 0 };
  }

  apply(...args: string[]): Promise<Result> {
    return this.succeed(['apply', '-auto-approve', ...args]);
  }

  destroy(...args: string[]): Promise<Result> {
    return this.succeed(['destroy', '-auto-approve', ...args]);
  }

  /** Saves a plan, and applies it with no process, HOME or runtime folder left from planning. */
  async applySavedPlan(...planArgs: string[]): Promise<{ plan: Result; apply: Result }> {
    const plan = await this.plan('-out=saved.tfplan', ...planArgs);
    await this.forget();
    return { plan, apply: await this.apply('saved.tfplan') };
  }

  /** The text of a file in the root module. */
  read(path: string): string {
    return readFileSync(join(this.root, path), 'utf8');
  }

  /** The text of the state file. */
  state(): string {
    return this.read('terraform.tfstate');
  }

  outputs(): Record<string, unknown> {
    const { outputs } = JSON.parse(this.state()) as { outputs: Record<string, { value: unknown }> };
    return Object.fromEntries(Object.entries(outputs).map(([name, { value }]) => [name, value]));
  }

  /** Paths in the runtime folder that end in `suffix`. */
  runtimeFiles(suffix: string): string[] {
    const names = existsSync(this.runtime) ? readdirSync(this.runtime) : [];
    return names.filter((name) => name.endsWith(suffix)).map((name) => join(this.runtime, name));
  }

  /** What the PID files claim. */
  sidecarPids(): number[] {
    return this.runtimeFiles('.pid').map((file) => Number.parseInt(readFileSync(file, 'utf8')));
  }

  /** The shells that would bring the sidecars back. Each sidecar has one soon after it listens. */
  keeperPids(): number[] {
    const isKeeper = (pid: number): boolean => procFile(pid, 'cmdline').includes(KEEPER_NAME);
    return this.sidecarPids().flatMap((pid) => childrenOf(pid).filter(isKeeper));
  }

  /** Kills the sidecars so that they do not come back, as on Windows or at the end of a job. */
  async killWithKeepers(sidecars = this.sidecarPids()): Promise<void> {
    signalAll(sidecars, 'SIGSTOP');
    await killAll(sidecars.flatMap((pid) => childrenOf(pid)));
    await killAll(sidecars);
  }

  /** Every live process that was started for this workspace, sidecars included. */
  processes(): number[] {
    return processesUsing(this.folder);
  }

  /** Waits until no process, PID file or control socket remains, and throws with those that do. */
  async nothingLeft(): Promise<void> {
    const leftovers = (): unknown[] => [
      ...this.processes(),
      ...this.runtimeFiles('.pid'),
      ...this.runtimeFiles('.sock'),
    ];
    await waitFor('the run to leave nothing', () => leftovers().length === 0, 20_000).catch(() => {
      throw new Error(`Left behind: ${leftovers().join(', ')}`);
    });
  }

  /** Becomes another machine with the same checkout: no process, HOME, temp or runtime folder is kept. */
  async forget(): Promise<void> {
    await killAll(this.processes());
    for (const folder of [this.home, this.temp, this.runtime])
      rmSync(folder, { recursive: true, force: true });
    for (const folder of [this.home, this.temp]) mkdirSync(folder);
  }

  private start(args: string[], options?: RunOptions): Child {
    const child = this.spawn(args, options);
    child.process.stdin.end();
    return child;
  }
}
