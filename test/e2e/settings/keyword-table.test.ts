import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { pinnedProgram } from '../../../scripts/tools/programs.ts';
import { KEYWORD_NAMES } from '../../../src/settings/ssh-config/keywords.ts';
import { scratchFile } from '../../support/credentials.ts';

test("the table has every keyword of real ssh, and only vendors' keywords besides", async () => {
  const ssh = await pinnedProgram('ssh');
  // The linker stores a string that ends another only once, so each ending of each word may be a keyword.
  const words = readFileSync(ssh, 'latin1').match(/[a-z0-9]{3,40}(?=\0)/g);
  const endings = words.flatMap((word) => [...word].map((_, start) => word.slice(start)));
  const ours = KEYWORD_NAMES.map((name) => name.toLowerCase());
  const refusedAmong = (keywords: string[]) => {
    const config = scratchFile(keywords.map((word) => `${word} 1\n`).join(''));
    const { stderr } = spawnSync(ssh, ['-G', '-F', config, 'host'], { encoding: 'utf8', maxBuffer: 2 ** 26 });
    return [...stderr.matchAll(/Bad configuration option: (\w+)/g)].map(([, word]) => word);
  };

  const others = [...new Set(endings)].filter((word) => !ours.includes(word));
  expect(endings).toEqual(expect.arrayContaining(['revokedhostkeys', 'tunneldevice']));
  expect(refusedAmong(others)).toEqual(others);
  expect(KEYWORD_NAMES.filter((name) => refusedAmong([name]).length > 0).sort()).toEqual([
    'AppleMultipath',
    'GSSAPIClientIdentity',
    'GSSAPIKexAlgorithms',
    'GSSAPIKeyExchange',
    'GSSAPIRenewalForcesRekey',
    'GSSAPIServerIdentity',
    'GSSAPITrustDNS',
    'ProtocolKeepAlives',
    'RSAMinSize',
    'SetupTimeOut',
    'UseBlacklistedKeys',
    'UseKeychain',
  ]);
  expect(new Set(ours).size).toBe(ours.length);
});
