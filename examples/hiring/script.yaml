# Replaces a model, so that the example runs without one. The first matching rule applies.
# It only proposes calls and formats their results: the data is the application's, and the rules are agent.yaml's.
rules:
  # Replies to tool results.
  - failed: true
    when: tool not in tools && text contains "must sign in"
    text: Sign in, and ask me again.
  - failed: true
    when: tool not in tools
    text: That is not open to you here. Ask "What can you do?" to see what is.
  - failed: true
    when: result.error != nil
    text: "Trellis says: {{ result.error }}."
  - result: "*"               # not a record: a denial, a rejection, or an unknown outcome
    when: tool != "connect" && (failed || type(result) != "map")
    text: "{{ text }}"
  - result: jobs.search_jobs
    when: result.total == 0
    text: No open job matches "{{ args.query }}". Try a skill or a city, as in "Find Python jobs in Berlin".
  - result: jobs.search_jobs
    text: |-
      Showing {{ len(result.jobs) }} of {{ result.total }} matching jobs.

      | Job | Title | Company | Location | Salary |
      |--:|---|---|---|--:|
      {{ join(map(result.jobs, "| " + join([string(.id), .title, .company, .location + (.remote ? " or remote" : ""),
         string(.salary_min / 1000) + "–" + string(.salary_max / 1000) + "k"], " | ") + " |"), "\n") }}

      To read one, say "Tell me about job {{ result.jobs[0].id }}".
  - result: jobs.get_job
    text: |-
      ### {{ result.title }} at {{ result.company }}

      | Location | Salary | Skills |
      |---|---|---|
      | {{ result.location }}{{ result.remote ? " or remote" : "" }} | {{ result.salary_min / 1000 }}–{{ result.salary_max / 1000 }}k | {{ join(result.skills, ", ") }} |

      The employer writes:

      > {{ replace(result.description, "\n", "\n> ") }}
  - result: hr.list_my_applications
    when: len(result.applications) == 0
    text: You have not applied to anything yet.
  - result: hr.list_my_applications
    text: |-
      | Application | Job | Company | Status |
      |--:|---|---|---|
      {{ join(map(result.applications, "| " + join([string(.id), .job_title, .company, .status], " | ") + " |"), "\n") }}
  - result: hr.apply_to_job
    text: You have applied for **{{ result.job_title }}** at {{ result.company }}. It is application {{ result.id }}.
  - result: hr.withdraw_application
    text: Your application for **{{ result.job_title }}** at {{ result.company }} is withdrawn.
  - result: hr.verify_identity
    when: result.verified
    text: Your profile now has the verified badge.
  - result: hr.generate_resume
    when: len(result.resumes) > 0
    text: |-
      **{{ last(result.resumes).title }}** is ready.

      {{ last(result.resumes).markdown }}
  - result: hr.list_candidates
    when: result.total == 0
    text: Nobody in the talent pool matches that.
  - result: hr.list_candidates
    text: |-
      Showing {{ len(result.candidates) }} of {{ result.total }} candidates.

      | Candidate | Name | Title | Skills | Years | Stage |
      |--:|---|---|---|--:|---|
      {{ join(map(result.candidates, "| " + join([string(.id), .name, .title, join(.skills, ", "), string(.years), .stage], " | ") + " |"), "\n") }}
  - result: hr.get_candidate
    text: |-
      ### {{ result.name }}

      | Title | Location | Skills | Years | Stage |
      |---|---|---|--:|---|
      | {{ result.title }} | {{ result.location }} | {{ join(result.skills, ", ") }} | {{ result.years }} | {{ result.stage }} |
  - result: hr.screen_candidates
    text: |-
      Of {{ result.screened }} candidates, these are closest to **{{ result.job_title }}**, by skills and then years. The decision is yours.

      | Candidate | Name | Matching skills | Years |
      |--:|---|---|--:|
      {{ join(map(result.closest, "| " + join([string(.id), .name, join(.matched_skills, ", "), string(.years)], " | ") + " |"), "\n") }}
  - result: hr.list_salaries
    text: |-
      Showing {{ len(result.salaries) }} of {{ result.total }} expected salaries.

      | Candidate | Name | Expects |
      |--:|---|--:|
      {{ join(map(result.salaries, "| " + join([string(.candidate_id), .candidate, string(.salary)], " | ") + " |"), "\n") }}
  - result: hr.list_interviews
    when: result.total == 0
    text: No interview is booked yet.
  - result: hr.list_interviews
    text: |-
      Showing {{ len(result.interviews) }} of {{ result.total }} interviews.

      | Candidate | Starts (UTC) | Minutes |
      |---|---|--:|
      {{ join(map(result.interviews, "| " + join([.candidate, date(.starts_at).Format("2 Jan 2006, 15:04"), string(.minutes)], " | ") + " |"), "\n") }}
  - result: hr.schedule_interview
    text: >-
      **{{ result.candidate }}** is booked for {{ result.minutes }} minutes on
      {{ date(result.starts_at).Format("Monday 2 January 2006 at 15:04") }} UTC.
  - result: hr.move_candidate
    text: "**{{ result.name }}** is now at the {{ result.stage }} stage."
  - result: hr.make_offer
    text: "**{{ result.candidate }}** has been sent an offer for {{ result.job_title }}, at {{ result.salary }} dollars a year."

  # With `auth: oauth`, a user who has not signed in is asked to.
  - user: '(?i)\b(appl(y|ications?)|resume|cv|verify|candidates?|interviews?|offer|salaries|connect|sign in)\b'
    when: '"hr.connect" in tools'
    call: hr.connect

  # Handling of user messages.
  - &withdraw
    user: '(?i)\bwithdraw\D*(?P<id>\d{1,9})\b'
    call: hr.withdraw_application
    args: {id: "{{ int(match.id) }}"}
  - &apply
    user: '(?i)\bapply\b\D*(?P<id>\d{1,9})\b'
    call: hr.apply_to_job
    args: {job_id: "{{ int(match.id) }}"}
  - user: '(?i)\bapply (to|for) (it|this|that)\b'
    when: '"jobs.get_job" in results'
    call: hr.apply_to_job
    args: {job_id: '{{ results["jobs.get_job"].id }}'}
  - &applications
    user: '(?i)\b(applications?|have i applied)\b'
    call: hr.list_my_applications
  - &resume
    user: '(?i)\b(?:resume|cv)\b(?:.*\bjob (?P<id>\d{1,9})\b)?'
    call: hr.generate_resume
    args: '{{ match.id == "" ? {} : {job_id: int(match.id)} }}'
  - &verify
    user: '(?i)\bverify\b'
    call: hr.verify_identity
  - &schedule
    user: '(?i)\b(?:schedule|book)\b.*\bcandidate (?P<id>\d{1,9})\b.*(?P<day>\d{4}-\d\d-\d\d)\D+(?P<time>\d\d:\d\d)(?:\D+(?P<minutes>\d{1,4}) min)?'
    call: hr.schedule_interview
    args:
      candidate_id: "{{ int(match.id) }}"
      starts_at: "{{ match.day }}T{{ match.time }}:00Z"
      minutes: '{{ match.minutes == "" ? 45 : int(match.minutes) }}'
  - &move
    user: '(?i)\bmove\b\D*(?P<id>\d{1,9}) to (?:the )?(?P<stage>[a-z]+)'
    call: hr.move_candidate
    args: {id: "{{ int(match.id) }}", stage: "{{ lower(match.stage) }}"}
  - &offer
    user: '(?i)\boffer\b.*\bcandidate (?P<id>\d{1,9})\b.*\bjob (?P<job>\d{1,9})\b\D+(?P<salary>\d[\d,]{3,10})'
    call: hr.make_offer
    args: {candidate_id: "{{ int(match.id) }}", job_id: "{{ int(match.job) }}", salary: '{{ int(replace(match.salary, ",", "")) }}'}
  - user: '(?i)\bapply\b'
    text: Which job? Say, for example, "Apply to job 12".
  - user: '(?i)\b(schedule|book)\b'
    text: With whom, and when (in UTC)? Say, for example, "Schedule an interview with candidate 1 on 2030-03-04 at 10:00".
  - user: '(?i)\bmove\b'
    text: Whom, and to which stage? Say, for example, "Move candidate 1 to offer".
  - user: '(?i)\boffer\b'
    text: To whom, for which job and at what salary? Say, for example, "Offer candidate 1 job 12 at 120000".
  - &screen
    user: '(?i)\b(?:screen|rank|shortlist)\b.*\bjob (?P<id>\d{1,9})\b'
    call: hr.screen_candidates
    args: {job_id: "{{ int(match.id) }}"}
  - &salaries
    user: '(?i)\bsalaries\b'
    call: hr.list_salaries
  - &interviews
    user: '(?i)\binterviews\b'
    call: hr.list_interviews
  - user: '(?i)\bof (?:them|these|those) knows? (?P<skill>\w+)'   # answered from the list above, with no call
    when: any(results["hr.list_candidates"].candidates, lower(match.skill) in map(.skills, lower(#)))
    text: |-
      Of the {{ len(results["hr.list_candidates"].candidates) }} listed, these know {{ match.skill }}:

      | Candidate | Name | Skills | Years |
      |--:|---|---|--:|
      {{ results["hr.list_candidates"].candidates | filter(lower(match.skill) in map(.skills, lower(#)))
         | map("| " + join([string(.id), .name, join(.skills, ", "), string(.years)], " | ") + " |") | join("\n") }}
  - user: '(?i)\bof (?:them|these|those) knows? (?P<skill>\w+)'
    when: results["hr.list_candidates"].candidates[0].skills != nil
    text: None of those listed. To search the whole pool, ask "Who knows {{ match.skill }}?"
  - &skill
    user: '(?i)\b(?:(?:who|which|candidates)\b.*\bknows?|candidates with) (?P<skill>\w+)'
    call: hr.list_candidates
    args: {skill: "{{ match.skill }}"}
  - &candidate
    user: '(?i)\bcandidate (?P<id>\d{1,9})\b'
    call: hr.get_candidate
    args: {id: "{{ int(match.id) }}"}
  - &candidates
    user: '(?i)\b(candidates|talent|pipeline)\b'
    call: hr.list_candidates
  - user: '(?i)\bjob #?(?P<id>\d{1,9})\b'
    call: jobs.get_job
    args: {id: "{{ int(match.id) }}"}
  - user: '(?i)\b(jobs?|roles|openings|positions|vacancies)\b'
    call: jobs.search_jobs
    args:
      remote: '{{ lower(input) contains "remote" }}'
      query: >-
        {{ split(input, " ") | map(trim(#, ".,?!\n")) | filter(lower(#) not in split("a all am an any are at available can
        could do find for have i i'm in is job jobs list looking me open openings please positions remote roles search see
        show some the there to vacancies want what which with you", " ")) | join(" ") }}

  # Once the user has signed in, do what they had asked. `connect` is no longer offered, so it has only its unqualified name.
  - {<<: *withdraw, result: connect}
  - {<<: *apply, result: connect}
  - {<<: *applications, result: connect}
  - {<<: *resume, result: connect}
  - {<<: *verify, result: connect}
  - {<<: *schedule, result: connect}
  - {<<: *move, result: connect}
  - {<<: *offer, result: connect}
  - {<<: *screen, result: connect}
  - {<<: *salaries, result: connect}
  - {<<: *interviews, result: connect}
  - {<<: *skill, result: connect}
  - {<<: *candidate, result: connect}
  - {<<: *candidates, result: connect}
  - result: "*"
    text: "{{ text }}"

  - text: |-
      I am a script standing in for a model, so I follow requests like these:

      {{ [
        ["jobs.search_jobs", "Find Go jobs"],
        ["jobs.get_job", "Tell me about job 12"],
        ["hr.connect", "Connect my account"],
        ["hr.apply_to_job", "Apply to job 12"],
        ["hr.list_my_applications", "Show my applications"],
        ["hr.withdraw_application", "Withdraw application 1"],
        ["hr.generate_resume", "Generate a resume for job 12"],
        ["hr.verify_identity", "Verify my identity"],
        ["hr.list_candidates", "List candidates"],
        ["hr.list_candidates", "Which of them know Go?"],
        ["hr.screen_candidates", "Screen candidates for job 12"],
        ["hr.schedule_interview", "Schedule an interview with candidate 1 on 2030-03-04 at 10:00"],
        ["hr.move_candidate", "Move candidate 1 to offer"],
        ["hr.make_offer", "Offer candidate 1 job 12 at 120000"],
        ["hr.list_salaries", "List salaries"]
      ] | filter(#[0] in tools) | map("- " + #[1]) | join("\n") }}
