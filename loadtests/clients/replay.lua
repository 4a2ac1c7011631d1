-- This wrk script sends each request in a file once, then waits for every answer.
--
-- Left to itself wrk stops at its deadline and forgets the requests in flight. With thousands of
-- connections those can outnumber the answered ones, which would understate the slower server and
-- leave it a backlog. So this script keeps its own clock: it stops sending at the deadline, and
-- times from the first request to the last answer.
--
-- Its arguments are the file (lines of "METHOD PATH BODY"), the seconds to send for, the seconds to
-- wait while connections open, and a time on the monotonic clock before which not to start.
-- wrk must run it with a single thread.

local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds, nanoseconds; } timespec;
  int clock_gettime(int clock, timespec *time);
  int usleep(unsigned microseconds);
  int getpid(void);
  int kill(int pid, int signal);
]]
local CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, SIGINT = 1, 2, 2

local time = ffi.new("timespec")
local function now(clock)
  ffi.C.clock_gettime(clock or CLOCK_MONOTONIC, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

local requests, seconds, started, worked_before, checked, finished = {}
-- These are globals, because done() runs in another interpreter and can fetch only globals.
sent, answered, refused, elapsed, worked = 0, 0, 0, 0, 0

function init(args)
  for line in io.lines(args[1]) do
    local method, path, rest = line:match("^(%S+) (%S+) ()")
    local body = line:sub(rest)
    requests[#requests + 1] = wrk.format(method, path, nil, body ~= "" and body or nil)
  end
  seconds = tonumber(args[2])

  local gate = math.max(now() + tonumber(args[3]), tonumber(args[4]))
  if gate > now() then
    delay = function() return math.max(0, math.ceil((gate - now()) * 1000)) end
  end
end

local function over()
  return sent == #requests or now() - started >= seconds
end

local function finish_if_answered()
  if answered == sent and not finished then
    finished = true
    worked = now(CLOCK_PROCESS_CPUTIME_ID) - worked_before
    wrk.thread:stop()
    ffi.C.usleep(20000) -- After a very short run, wrk's main thread may not be listening yet.
    ffi.C.kill(ffi.C.getpid(), SIGINT) -- The signal wakes the main thread, which then reports.
  end
end

function request()
  if not checked then -- wrk asks for one request only to check its syntax.
    checked = true
    return requests[1]
  end
  started = started or now()
  worked_before = worked_before or now(CLOCK_PROCESS_CPUTIME_ID)
  if over() then
    finish_if_answered() -- The deadline may have passed since the last answer.
    return "" -- Nothing is written, so the connection falls idle.
  end
  sent = sent + 1
  return requests[sent]
end

function response(status)
  answered = answered + 1
  if status < 200 or status > 299 then
    refused = refused + 1
  end
  elapsed = now() - started
  if over() then
    finish_if_answered()
  end
end

local thread
function setup(only_thread)
  thread = only_thread
end

function done(summary, latency)
  local errors = summary.errors
  -- A broken connection usually loses its request too, and should count once.
  local lost = math.max(
    thread:get("sent") - thread:get("answered"), errors.connect + errors.read + errors.write)
  print(string.format(
    '{"sent": %d, "answers": %d, "errors": %d, "seconds": %f, ' ..
      '"median_ms": %f, "p99_ms": %f, "p999_ms": %f, "slowest_ms": %f, "load_seconds": %f}',
    thread:get("sent"), thread:get("answered"), thread:get("refused") + lost, thread:get("elapsed"),
    latency:percentile(50) / 1000, latency:percentile(99) / 1000, latency:percentile(99.9) / 1000,
    latency.max / 1000, thread:get("worked")))
end
