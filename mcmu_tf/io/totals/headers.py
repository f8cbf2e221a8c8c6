"""What the names in a table of totals suggest. Most can be real classes, so none is proof."""

_WORD = r"(^|[\W_])({})($|[\W_\d])"

CLASS_NAME = r"(?i)^(class|label|category|candidate|choice|variable)([ _]?(id|name))?$"
VALUE_NAME = r"(?i)value|count|votes|estimate|observation"
CONTEST_NAME = "(?i)" + _WORD.format(
    "office|contest|race|question|election|table|topic|year|measure|unit|statistic|mode"
)
YEAR = r"(?<!\d)(?:19|20)\d\d(?!\d)"
YEAR_NAME = r"(?i)(^|[ _])(year|date|time|period)$"
CODE_NAME = r"(?i)(^|[ _])(code|fips|geoid\d*)$"
PERCENT_NAME = r"(?i)%|percent|pct"
ERROR_NAME = r"(?i)±|\+/-|" + _WORD.format(
    "margins?.of.error|moe|rse|standard.error|std[ _.]*err(or)?"
)
ERROR_MARK = r"(?<!^[A-Z])M$|M(?=\d{3}$)|(?<=\d)m(?=\d+$)"  # B25003_002M, AMPVM002, B25003m2
BOUND_SUFFIX = r"(?i)[\W_]+(lower|upper|low|high|min|max|[lu]cl|[lu]b|error|change)([\W_].*)?$"
TOTAL_NAME = r"(?i)^(overall|all)($|[ _:])|: all\b|(^|[ _.:])(sub)?total($|[\W_])|!!total:?$"
SIZE_NAME = "(?i)^(n|size|count|base)$|" + _WORD.format(
    "population|pop|c?vap|turnout|registered|registration|ballots|electorate|electors|eligible"
    "|votes.cast|valid.votes|households|persons|people|residents|respondents|enrol?lment"
    "|tested|assessed|surveyed|inscrits|censo|wahlberechtigte"
)
ALL_VOTES_NAME = r"(?i)^(total[ _]?)?votes$"
NO_VOTE_NAME = "(?i)" + _WORD.format(
    "abstentions?|abstain(ed|ers)?|abstenci[oó]n(es)?|nichtwähler|non.?voters?|did.not.vote"
    "|no.vote|(under|over).?votes|blanks?|blancs|nuls|invalid|spoil(t|ed)|rejected"
)
OTHERS_NAME = r"(?i)^all[ _]others?($|[ _])"
CLASS_OR_MEASURE_NAME = "(?i)" + _WORD.format("state|lead|change|error")
SEX_NAME = "(?i)" + _WORD.format("[mf]|(fe)?males?|(wo)?men|boys|girls")
OPEN_ENDED_NAME = r"(?i)(or|and)[ _](above|more|over|higher|below|less|under)|at[ _]least|\+$|[≥≤]"
MEASURE_NAME = "(?i)^(county|district|ward|precinct|tract|zip|region|area)$|" + _WORD.format(
    "median|mean|avg|density|rate|ratio|lat|lon|latitude|longitude|diff|difference|margin"
    "|majority|swing|rank|index|se|cv|ci|km2|sq|hectares|aland|awater|of.which"
)
