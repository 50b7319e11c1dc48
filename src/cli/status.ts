import type { SidecarStatus, TunnelStatus } from '../control/messages.ts';
import { TITLES } from '../model/problem.ts';
import type { Traffic } from '../model/tunnel.ts';
import { EXIT, type CliCommand } from './command.ts';
import { runningSidecars, type RunningSidecar } from './running.ts';
import { table } from './layout.ts';
import { formatBytes, json, localTime, oneLine } from './format.ts';

const NOT_ANSWERING = 'not-answering';

export const status: CliCommand = {
  name: 'status',
  summary: 'Show each running sidecar with its route, tunnels, traffic and last error',
  operands: [],
  options: { json: { description: 'Print a JSON array' } },
  async run(invocation) {
    const sidecars = await runningSidecars();
    if (invocation.has('json')) invocation.print(json(sidecars.map(recordOf)));
    else invocation.print(sidecars.map(describe).join('\n\n') || 'No sidecar is running.');
    return EXIT.ok;
  },
};

/** Scripts read this, so it names its members rather than passing on those of the control protocol. */
function recordOf({ pid, files, status }: RunningSidecar): object {
  const error = status?.lastError;
  return {
    pid,
    version: status?.version ?? null,
    route: status?.route ?? null,
    inUse: status?.inUse ?? null,
    state: status?.state ?? NOT_ANSWERING,
    loginUntil: status?.loginUntil ?? null,
    owners: status?.owners.map((owner) => ({ pid: owner.pid, command: owner.command?.name ?? null })) ?? [],
    tunnels: status?.tunnels.map(tunnelRecordOf) ?? [],
    sent: status?.sent ?? null,
    received: status?.received ?? null,
    lastError: error ? { at: error.at, code: error.code, cause: error.cause, remedy: error.remedy } : null,
    logFile: files.logFile,
  };
}

function tunnelRecordOf(tunnel: TunnelStatus): object {
  const { kind, listen, port, target, ids, openConnections, totalConnections, sent, received } = tunnel;
  return { kind, listen, port, target, ids, openConnections, totalConnections, sent, received };
}

function describe({ pid, files, status }: RunningSidecar): string {
  const facts = status ? factsOf(status) : [['State:', `${NOT_ANSWERING} (frozen, or of another version)`]];
  return `Sidecar ${pid}\n${table([...facts, ['Log:', files.logFile]], '  ')}`;
}

function factsOf(status: SidecarStatus): string[][] {
  const { lastError: error } = status;
  const owners = status.owners.map(({ pid, command }) => `PID ${pid}${command ? ` (${command.name})` : ''}`);
  return [
    ['Route:', status.route ?? 'none; it only reserves ports'],
    ['State:', status.state],
    ...(status.inUse === null || status.inUse === status.route ? [] : [['In use:', status.inUse]]),
    ...(status.loginUntil ? [['Login:', `kept until ${localTime(status.loginUntil)}`]] : []),
    ['Owners:', owners.join(', ') || 'none'],
    ...status.tunnels.map((tunnel) => ['Tunnel:', describeTunnel(tunnel)]),
    ['Traffic:', describeTraffic(status)],
    ['Last error:', error ? `${error.at} ${TITLES[error.code]}: ${error.cause}` : 'none'],
  ].map((row) => row.map(oneLine));
}

function describeTunnel(tunnel: TunnelStatus): string {
  const connections = `${tunnel.openConnections} of ${tunnel.totalConnections} connections open`;
  return `${tunnel.listen} -> ${tunnel.target} (${connections}, ${describeTraffic(tunnel)})`;
}

function describeTraffic({ sent, received }: Traffic): string {
  return `${formatBytes(sent)} sent, ${formatBytes(received)} received`;
}
