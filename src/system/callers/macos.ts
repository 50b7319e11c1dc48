import { isFile } from '../paths.ts';
import { PS_ENVIRONMENT, PS_START_TIME } from '../processes/macos.ts';
import { query } from '../processes/query.ts';
import { ancestorsFrom, type CallerSearch, type Ends, isEnd, unixUser } from './caller.ts';

const PS_ROW = new RegExp(`^\\s*(\\d+)\\s+(\\d+)\\s+(${PS_START_TIME})\\s+(.*)$`, 'gm');

/** Without -b and -w, lsof may hang on a network drive. */
export function lsof(...selection: string[]): Promise<string> {
  const program = ['/usr/sbin/lsof', '/usr/bin/lsof'].find(isFile) ?? 'lsof';
  return query(program, ['-nP', '-b', '-w', ...selection], {});
}

/** Reads `lsof -F pun`: a line `pPID` and one `uUID` for each process, and `nFROM->TO` for each of its sockets. */
function holderIn(listing: string, { client, server }: Ends): { pid: number; uid: number } | undefined {
  for (const part of listing.split(/^p/m)) {
    const sockets = [...part.matchAll(/^n(.*)->(.*)$/gm)];
    if (sockets.some(([, from = '', to = '']) => isEnd(from, client) && isEnd(to, server)))
      return { pid: Number.parseInt(part), uid: Number(/^u(\d+)$/m.exec(part)?.[1]) };
  }
  return undefined;
}

/** lsof shows an ordinary user only that user's own processes, so root's clients are not found either. */
export const macosCallers: CallerSearch = {
  needs: '`lsof` and `ps`',
  async find(connections) {
    const ports = [...new Set(connections.map(({ server }) => server.port))];
    const columns = ['pid=', 'ppid=', 'lstart=', 'comm='].flatMap((column) => ['-o', column]);
    const [listing, table] = await Promise.all([
      lsof('-F', 'pun', `-iTCP:${ports.join(',')}`),
      query('/bin/ps', ['-A', '-ww', ...columns], PS_ENVIRONMENT),
    ]);
    const processes = new Map(
      [...table.matchAll(PS_ROW)].map(([, pid, parentPid, startedAt = '', program = '']) => [
        Number(pid),
        { parentPid: Number(parentPid), startedAt, program },
      ]),
    );
    return connections.map((ends) => {
      const holder = holderIn(listing, ends);
      const ancestors = holder ? ancestorsFrom(holder.pid, (pid) => processes.get(pid)) : [];
      return holder && ancestors.length > 0 ? { ...unixUser(holder.uid), ancestors } : undefined;
    });
  },
};
