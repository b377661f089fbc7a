"""Common English words and round numbers, which say little of where a text comes from.

`--rephrased` weighs a term by how few of the benchmarks' questions have it. In a small benchmark,
or one on a narrow subject, everyday words would then count as much as a name.
"""

_VERY_COMMON = """
0 1 2 3 4 5 6 8 10 12 20 30 100
add amount back buy call case cost day end equal example far find first give go good half high hour
know large last left less like list long look make minute money month need new next number old order
part pay people person return second set show small start take time total true false type use value
want way week work year
"""

_COMMON = """
7 9 11 14 15 16 18 24 25 40 45 50 60 80 200 500 1000
able accept act action actual additional age ago allow almost along already always answer appear
apply area argument around array ask assume available average away bad bag base become begin believe
best better big bit body book box boy break bring brother build business calculate car care carry
cause certain change character charge check child choose city class clear close code collect color
come common company compare complete condition consider contain continue control correct count
country course cover create current cut data decide def default define depend describe determine
develop different difference direct divide dollar drive early earn easy eat effect element empty
enough enter error even event ever exact except exist expect explain face fact fall family fast
feel field figure file fill final finish food foot form free friend full function game general girl
great group grow hand happen hard head help hold home house idea import important include increase
index information input instead int integer interest issue item job keep key kind late later lead
learn least leave length letter level life light likely limit line little live local lose lot love
low main major man match matter maximum mean measure meet member method mile minimum morning mother
move multiple name near never night non normal note object occur offer often open operation option
original output page pair pass past percent period piece place plan play point position positive
possible power present price print probably problem process produce program provide public put
python question range rate reach read real reason receive record refer related remain remove report
represent require rest result right room rule run save say school see seem sell send sentence
separate service several share short side similar simple single size sort sound space speak special
specific spend stand state statement stay step still stop store str string student study sum support
sure system table talk team tell term test text thing think third today together top travel try turn
understand unit user usual view walk watch water well whole win woman word world write young
"""

# The weights that such words have among 2,000 questions, if 45 of them have it, or 10.
HIGHEST_WEIGHTS = (_VERY_COMMON, 0.5), (_COMMON, 0.7)
