import dns from 'node:dns/promises';
import { readFileSync } from 'node:fs';
import { jest } from '@jest/globals';
import { commandSpec } from '../../../src/legs/command/spec.ts';
import { proxySpec } from '../../../src/legs/proxy/spec.ts';
import type { BastionSettings } from '../../../src/model/bastion-settings.ts';
import type { Route } from '../../../src/model/route.ts';
import { resolveRoute, type RouteOptions } from '../../../src/settings/resolve-route.ts';
import { programCommand } from '../../../src/system/commands.ts';
import { onCleanUp } from '../cleanup.ts';
import { scratchFile, shellScript } from '../credentials.ts';
import { faultsBefore } from '../fault-proxy.ts';
import { machineWith } from '../machine.ts';
import { netcat, startSocksProxy } from '../other-servers.ts';
import { startSshd } from '../sshd.ts';
import { routeOf, type StartLegRig } from './rig.ts';

const HOST = '127.0.0.1';
const secret = 'a-well-kept-secret';

function resolve(settings: BastionSettings, options?: RouteOptions): Promise<Route> {
  return resolveRoute(settings, 'bastion', machineWith(), options);
}

export const sshRig: StartLegRig = async (port) => {
  const sshd = await startSshd({ password: 'another' });
  const faults = await faultsBefore(sshd.port);
  const refused = { ...sshd.settings, private_key_file: null, password: secret };
  return {
    route: await resolve({ ...sshd.settings, port: faults.port }),
    target: { host: HOST, port },
    wire: faults,
    cut: () => faults.end(),
    failing: { route: await resolve(refused), secret },
  };
};

export const proxyRig: StartLegRig = async (port) => {
  const faults = await faultsBefore(await startSocksProxy({ user: 'user', password: 'right' }));
  const route = (password: string): Route =>
    routeOf(proxySpec(`socks5://user:${password}@${HOST}:${faults.port}`));
  return {
    route: route('right'),
    target: { host: HOST, port },
    wire: faults,
    cut: () => faults.reset(),
    failing: { route: route(secret), secret },
  };
};

export const commandRig: StartLegRig = async (port) => {
  const wire = await faultsBefore(port);
  const pidFile = scratchFile('');
  const route = (script: string): Route => {
    const argv = [shellScript(script), ...netcat(), HOST, String(wire.port)];
    const command = programCommand('proxy_command', argv, machineWith(), { WORD: secret });
    return routeOf(commandSpec(command, 'proxy_command'));
  };
  return {
    route: route(`echo $$ > ${pidFile}; exec "$@"`),
    target: { host: HOST, port },
    wire,
    cut: () => process.kill(Number(readFileSync(pidFile, 'utf8')), 'SIGKILL'),
    failing: { route: route('echo "$WORD is wrong" >&2; exit 1'), secret },
  };
};

export const directRig: StartLegRig = async (port) => {
  // An address of loopback would be left to the bastion, so the target needs a name.
  const lookup = jest.spyOn(dns, 'lookup').mockResolvedValue([{ address: HOST, family: 4 }] as never);
  onCleanUp(() => lookup.mockRestore());
  const faults = await faultsBefore(port);
  const route = await resolve({ hostname: 'bastion.test', password: secret }, { direct: true });
  const closed = await faultsBefore(port);
  closed.close();
  return {
    route,
    target: { host: 'target.test', port: faults.port },
    wire: faults,
    cut: () => faults.reset(),
    failing: { route, target: { host: 'target.test', port: closed.port }, secret },
  };
};
