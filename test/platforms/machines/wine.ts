import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { wine } from '../../../scripts/tools/other-systems.ts';
import { Child, output, type Command } from '../../support/child.ts';
import { onCleanUp, scratchFolder } from '../../support/cleanup.ts';
import { createWorkspace, type Workspace } from '../../support/workspace.ts';
import { builtFor, type Machine } from './machine.ts';

// Debian's Wine crashes if TMPDIR is set.

/** Node under Wine cannot write to a Unix pipe. So this gives the program that follows files, and copies those. */
const THROUGH_FILES = `
  files=$(mktemp -d)
  env -u TMPDIR "$@" </dev/null >"$files/out" 2>"$files/err" & program=$!
  : >>"$files/out" >>"$files/err"
  tail --pid=$program -s 0.05 -c +1 -f "$files/err" >&2 &
  tail --pid=$program -s 0.05 -c +1 -f "$files/out"
  wait $!; wait $program`;

/** Starts terraform.exe with the arguments of the Linux Terraform that follows, and then becomes that one. */
const BESIDE_TERRAFORM = `
  port="$TMPDIR/port-$$"
  STAND_IN_FOR_PID=$$ STAND_IN_PORT_FILE="Z:$port" env -u TMPDIR "$0" 'C:\\bin\\terraform.exe' "\${@:2}" </dev/null &>>"$TMPDIR/plugins.log" &
  until [ -e "$port" ]; do kill -0 $! || { cat "$TMPDIR/plugins.log" >&2; exit 1; }; sleep 0.05; done
  STAND_IN_PORT=$(<"$port") exec "$@"`;

/** What the Linux Terraform takes for the provider: it has terraform.exe start one, and passes on its handshake. */
const PLUGIN_SHIM = `#!/bin/bash
  exec 3<>"/dev/tcp/127.0.0.1/$STAND_IN_PORT"
  { env -0 | grep -zE '^(TF_)?PLUGIN_' | base64 -w 0; echo; } >&3
  exec cat <&3`;

export interface Wine extends Machine {
  /** Runs any Windows program. */
  run(workspace: Workspace, ...command: string[]): Child;
}

const windowsPath = (path: string): string => `Z:${path.replaceAll('/', '\\')}`;

/** There is no Terraform for Windows here, so a Linux one drives the Windows provider; see windows-stand-in.ts. */
export async function startWine(): Promise<Wine> {
  const { loader, server } = await wine();
  const folder = scratchFolder();
  const drive = join(folder, 'prefix', 'drive_c');
  const env = {
    WINEPREFIX: join(folder, 'prefix'),
    WINEDEBUG: '-all',
    WINEDLLOVERRIDES: 'mscoree,mshtml,winemenubuilder.exe=;powershell.exe=n;netstat.exe=n',
    WINEPATH: 'C:\\bin',
    LC_ALL: 'C.UTF-8',
  };
  const throughFiles = (...command: string[]): Command => [
    '/bin/bash',
    '-c',
    THROUGH_FILES,
    'wine',
    ...command,
  ];

  // Wine's own services must not seem to belong to the first workspace.
  const own = { env: { ...env, PATH: '/usr/bin:/bin', HOME: folder } };
  mkdirSync(env.WINEPREFIX);
  const running = new Child([server, '--foreground', '--persistent'], own);
  onCleanUp(async () => {
    // This ends the processes of this prefix alone.
    await output([server, '--kill'], own);
    await running.finished;
  });
  await running.until(
    'the server ran',
    async () => (await new Child([server, '--kill=0'], own).finished).code === 0,
  );
  await output(throughFiles(loader, 'wineboot', '--init'), own);

  const programs = {
    'bin/jumphost.exe': builtFor('windows_amd64'),
    'bin/node.exe': builtFor('windows-node'),
    'bin/terraform.exe': builtFor('windows-stand-in'),
    'bin/lineage.exe': builtFor('windows-api'),
    'windows/system32/netstat.exe': builtFor('windows-api'),
    'windows/system32/WindowsPowerShell/v1.0/powershell.exe': builtFor('windows-stand-in'),
  };
  mkdirSync(join(drive, 'bin'));
  for (const [path, file] of Object.entries(programs)) copyFileSync(file, join(drive, path));
  const shim = join(folder, 'shim');
  writeFileSync(shim, PLUGIN_SHIM, { mode: 0o755 });

  const run: Wine['run'] = (workspace, ...command) =>
    new Child(throughFiles(loader, ...command), { cwd: workspace.root, env: workspace.env });
  return {
    platform: 'windows_amd64',
    node: 'C:\\bin\\node.exe',
    path: windowsPath,
    run,
    jumphost: (workspace, ...args) => run(workspace, 'C:\\bin\\jumphost.exe', ...args),
    async workspace() {
      const workspace = await createWorkspace({}, { executable: shim, providers: [], env });
      workspace.wrapper = ['/bin/bash', '-c', BESIDE_TERRAFORM, loader];
      Object.assign(workspace.env, {
        JUMPHOST_RUNTIME_DIR: windowsPath(workspace.runtime),
        // Windows cannot name a client on the Linux side. Tests with clients of its own take this away.
        JUMPHOST_ACCESS: 'machine',
        STAND_IN_PLUGIN: 'C:\\bin\\jumphost.exe',
      });
      return workspace;
    },
  };
}
