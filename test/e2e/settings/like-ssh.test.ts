import fc from 'fast-check';
import { machineWith, writeFiles } from '../../support/machine.ts';
import { hopsOfProvider, hopsOfSsh } from '../../support/ssh-oracle.ts';
import { CASES } from './ssh-config-cases.ts';

const ENV = { STAGE: 'prod', PERCENT: '%h', AGENT: '/run/other', SSH_AUTH_SOCK: '/run/agent' };

describe('ssh_config resolves as `ssh -G` resolves it', () => {
  for (const [name, config, hosts = ['a'], files = {}] of CASES) {
    test(name, async () => {
      const machine = machineWith({}, ENV);
      writeFiles(`${machine.home}/.ssh`, { config, ...files });
      for (const host of hosts) {
        const settings = typeof host === 'string' ? { hostname: host } : host;
        expect(await hopsOfProvider(machine, settings)).toEqual(await hopsOfSsh(machine, settings));
      }
    });
  }

  test('generated files', async () => {
    const patterns = fc.array(fc.constantFrom('*', 'a', 'A', 'b', '?', '*.x', 'a*', '!a', '!*.x', 'u'), {
      minLength: 1,
      maxLength: 3,
    });
    const criterion = fc.oneof(
      fc.constantFrom('final', 'canonical', '!final'),
      fc
        .tuple(fc.constantFrom('host', '!host', 'originalhost', 'user', '!user', 'tagged'), patterns)
        .map(([name, list]) => `${name} ${list.join(',')}`),
    );
    const line = fc.oneof(
      patterns.map((list) => `Host ${list.join(' ')}`),
      fc.array(criterion, { minLength: 1, maxLength: 2 }).map((list) => `Match ${list.join(' ')}`),
      fc.constantFrom('HostName b', 'HostName %h.X', 'User u', 'User b', 'Tag a', 'HostKeyAlias K'),
      fc.integer({ min: 1, max: 99 }).chain((n) => fc.constantFrom(`Port ${n}`, `IdentityFile /${n}`)),
    );
    const file = (lines) => fc.array(lines, { maxLength: 14, size: 'max' }).map((list) => list.join('\n'));
    const main = file(fc.oneof({ arbitrary: line, weight: 8 }, fc.constant('Include more')));
    const machine = machineWith({}, ENV);
    await fc.assert(
      fc.asyncProperty(
        main,
        file(line),
        fc.constantFrom('a', 'A', 'b', 'a.x'),
        async (config, more, hostname) => {
          // Naming a key spares the comparison from asking ssh to expand each default one.
          writeFiles(`${machine.home}/.ssh`, { config: `IdentityFile /k\n${config}`, more });
          expect(await hopsOfProvider(machine, { hostname })).toEqual(await hopsOfSsh(machine, { hostname }));
        },
      ),
      { seed: 4, numRuns: 200 },
    );
  });
});
