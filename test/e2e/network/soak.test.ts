import { join } from 'node:path';
import { Child, EXECUTABLE, ROOT } from '../../support/index.ts';

test('a short soak finds no corrupted, cut, hung or leaked connection', async () => {
  const amounts = ['--seconds', '10', '--connections', '1000', '--faults', '10', '--endings', '1'];
  const soak = new Child([process.execPath, join(ROOT, 'scripts/soak.ts'), ...amounts], {
    env: { ...process.env, JUMPHOST_TEST_EXECUTABLE: EXECUTABLE },
  });

  const { stdout } = await soak.succeeded();

  expect(stdout).toMatch(/Reset by a fault; abandoned by the client \| [1-9]/);
  expect(stdout).toContain('| Corrupted; cut but ended cleanly | 0; 0 |');
  expect(stdout).toMatch(/(slow|lopsided) link [1-9]/);
  expect(stdout).toContain('arrived whole | 3; 3 |');
});
