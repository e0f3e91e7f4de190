"""Subreddit names and topic words for the simulator. Each list is one space-separated string."""

GENERAL_SUBREDDITS = "AskReddit funny pics worldnews todayilearned aww"

LEAGUE_WORDS = {
    "nba": "basketball dunk rebound guard arc buzzer layup hoop",
    "nfl": "football touchdown quarterback sack punt blitz huddle receiver",
    "baseball": "pitcher inning bullpen homer strikeout shortstop dugout bunt",
    "hockey": "puck goalie ice slapshot rink skates faceoff powerplay",
}

# One team subreddit per league, in the order of `LEAGUE_WORDS`.
CITY_TEAMS = {
    "chicago": "chicagobulls CHIBears CHICubs hawks",
    "minnesota": "timberwolves minnesotavikings minnesotatwins wildhockey",
    "boston": "bostonceltics Patriots redsox BostonBruins",
    "philadelphia": "sixers eagles phillies Flyers",
    "Denver": "denvernuggets DenverBroncos ColoradoRockies ColoradoAvalanche",
    "Detroit": "DetroitPistons detroitlions motorcitykitties DetroitRedWings",
    "Dallas": "Mavericks cowboys TexasRangers DallasStars",
    "Miami": "heat miamidolphins letsgofish FloridaPanthers",
}

CITY_WORDS = {
    "chicago": "loop lakefront wrigleyville windy pilsen michigan",
    "minnesota": "minneapolis lakes hotdish duluth snow skyway",
    "boston": "cambridge harbor chowder somerville charles fenway",
    "philadelphia": "philly cheesesteak septa fishtown schuylkill hoagie",
    "Denver": "altitude mountains colfax boulder foothills aurora",
    "Detroit": "motown woodward coney corktown dearborn riverwalk",
    "Dallas": "texas brisket plano tollway uptown trinity",
    "Miami": "beach brickell hurricane wynwood cafecito biscayne",
}

# Each hobby's subreddits are in descending order of popularity.
HOBBY_SUBREDDITS = {
    "gaming": "gaming pcgaming Games Steam NintendoSwitch patientgamers Minecraft",
    "cooking": "Cooking Baking AskCulinary Breadit Sourdough castiron slowcooking",
    "programming": "programming Python learnprogramming linux rust golang vim",
    "music": "Music Guitar piano Bass drums Jazz musictheory",
    "film": "movies television TrueFilm horror criterion Screenwriting",
    "fitness": "Fitness running bicycling Swimming yoga climbing",
    "money": "personalfinance investing Frugal Bogleheads stocks Economics",
    "outdoors": "hiking camping backpacking Ultralight Fishing Kayaking",
    "books": "books Fantasy printSF writing suggestmeabook Poetry",
    "gardening": "gardening houseplants succulents composting Bonsai vegetablegardening",
}

HOBBY_WORDS = {
    "gaming": "console boss quest controller level loot multiplayer sequel",
    "cooking": "recipe oven flour garlic simmer skillet dough butter",
    "programming": "compiler function bug library syntax thread refactor kernel",
    "music": "chord album melody tempo scale amp rhythm vinyl",
    "film": "director scene plot actor trailer script cinema episode",
    "fitness": "workout pace stretch protein mileage squat cardio recovery",
    "money": "budget index savings dividend loan taxes interest portfolio",
    "outdoors": "trail tent summit river boots campsite permit paddle",
    "books": "novel chapter author prose trilogy paperback narrator verse",
    "gardening": "soil seedling prune compost tomato roots mulch bloom",
}

COMMON_WORDS = (
    "the a and to of I it is that you in for this but with not have was just like "
    "really think good people time know would about more year thing never always "
    "pretty much better still right love thanks agree maybe actually probably"
)

# A user name is an adjective, an animal and a number.
ADJECTIVES = (
    "amber brisk calm dusty eager fuzzy gentle hazy icy jolly keen lucky "
    "mellow nimble olive plucky quiet rusty sunny tidy urban vivid witty zesty"
)

ANIMALS = (
    "otter badger crane dingo egret ferret gecko heron ibis jackal koala lemur "
    "marten newt osprey panda quail raven stoat tapir urchin vole walrus yak zebra"
)

# The names and words of generated topics are sequences of these syllables.
SYLLABLES = "ba de fi go hu ka le mi no pu ra se ti vo wu za bre clo dri fla"
