// Names come from users' models and files, and a control character in one would be a command to the terminal.

const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** `text` on one line, with each control character escaped as JSON would have it. */
export const printable = (text: string): string =>
  text.replace(CONTROLS, (control) =>
    control === '\n' ? '\\n' : `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** Rewrites the message of a host's error, whose own line breaks become spaces, and gives the error. */
export function withPrintableMessage<Thrown>(error: Thrown): Thrown {
  if (!(error instanceof Error) || typeof error.message !== 'string') return error;
  const { message, stack } = error;
  if (printable(message) === message) return error;
  const clean = printable(
    message
      .split('\n')
      .map((line) => line.trim())
      .join(' ')
      .trim(),
  );
  Reflect.set(error, 'message', clean);
  Reflect.set(
    error,
    'stack',
    stack?.replace(message, () => clean),
  );
  return error;
}
