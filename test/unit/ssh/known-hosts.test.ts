import fc from 'fast-check';
import { hostField, lookUp } from '../../../src/legs/ssh/trust/known-hosts.ts';

const seeded = { seed: 4, numRuns: 300 };
const key = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINqS+eok5jJPUARxbfVIa76LxyQ+VAq+Dhlhk5KRr6vU';

test('a recorded name matches itself and nothing else, whatever it holds', () => {
  const name = fc.string({ unit: fc.constantFrom(...'ab*?!,@#|[]: \n'), minLength: 1, maxLength: 4 });
  const onlyItself = (recorded: string, other: string) => {
    const text = `${hostField(recorded)} ${key}\n`;
    expect(lookUp(text, recorded)).toHaveLength(1);
    expect(lookUp(text, other)).toHaveLength(other === recorded ? 1 : 0);
  };
  fc.assert(fc.property(name, name, onlyItself), seeded);
});

test('no rubbish hides the line after it', () => {
  const word = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('*', '|1|', '|1|a|b', '@revoked', 'ssh-ed25519', 'AAAA', ' ', key.slice(0, 40)),
  );
  fc.assert(
    fc.property(
      fc.array(word),
      (words) => lookUp(`${words.join(' ')}\nbastion ${key}`, 'bastion').length === 1,
    ),
    seeded,
  );
});

test('a huge file and a pattern made to be slow are got through', () => {
  const text = `${`other ${key}\n`.repeat(200_000)}${'*a'.repeat(100_000)}b ${key}\n${'a'.repeat(250)} ${key}`;
  expect(lookUp(text, 'a'.repeat(250))).toMatchObject([{ line: 200_002 }]);
});
