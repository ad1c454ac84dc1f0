const TIMEOUT_MS = 20_000;

export async function get(path, query = {}) {
  // A page that was opened with credentials in its address may not fetch with them.
  const url = new URL(
    `api/${path}?${new URLSearchParams(query)}`,
    location.origin + location.pathname,
  );
  let response;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  } catch {
    throw new Error("the site does not answer");
  }
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw new Error(typeof answer.detail === "string" ? answer.detail : `HTTP ${response.status}`);
}

// Gives a function that shows an answer only if no later request has been made since.
export function latestOnly(show, fail) {
  let asked = 0;
  return async (...request) => {
    const turn = ++asked;
    try {
      const answer = await get(...request);
      if (turn === asked) show(answer);
    } catch (error) {
      if (turn === asked) fail(error);
    }
  };
}
