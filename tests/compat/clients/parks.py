"""A program on MongoEngine, which prints what it sees. It takes the server's address."""

import json
import sys
from io import BytesIO

import mongoengine as me

CASELESS = {"locale": "en", "strength": 2}


class Keeper(me.Document):
    number = me.SequenceField()
    name = me.StringField()
    meta = {"indexes": [{"fields": ["name"], "unique": True, "collation": CASELESS}, "#number"]}  # noqa: RUF012


class Tree(me.EmbeddedDocument):
    kind = me.StringField()
    age = me.IntField()


class Park(me.Document):
    name = me.StringField()
    about = me.StringField()
    border = me.PolygonField()
    path = me.LineStringField()
    gate = me.GeoPointField()
    trees = me.EmbeddedDocumentListField(Tree)
    plan = me.FileField()
    keeper = me.ReferenceField(Keeper, reverse_delete_rule=me.CASCADE)
    meta = {  # noqa: RUF012
        "allow_inheritance": True,
        "index_cls": False,
        "indexes": [{"fields": ["$name", "$about"], "weights": {"name": 5}}],
    }


class Garden(Park):
    fee = me.Decimal128Field()


class Visit(me.Document):
    number = me.IntField()
    meta = {"max_documents": 3, "max_size": 4096}  # noqa: RUF012


def square(x, side):
    return [[[x, 0], [x + side, 0], [x + side, side], [x, side], [x, 0]]]


def names(parks):
    return [park.name for park in parks]


me.connect("parks", host=sys.argv[1], uuidRepresentation="standard")
keepers, seen = [Keeper(name=name).save() for name in ("Ann", "bo", "Cy")], {}
for n, about in enumerate(["Old oaks", "An oak and a pond", "Roses", "Ponds and more ponds"]):
    trees = [Tree(kind=kind, age=10 * n + len(kind)) for kind in ("oak", "birch")]
    shapes = {
        "border": square(3 * n, 2),
        "path": [[3 * n, 1], [3 * n + 4, 1.5]],
        "gate": [3 * n, 0],
    }
    (Garden if n % 2 else Park)(
        name=f"p{n}", about=about, trees=trees, keeper=keepers[n % 3], **shapes
    ).save()
    Visit(number=n).save()
try:
    Keeper(name="ANN").save()
except me.NotUniqueError:
    seen["keepers"] = [
        (it.number, it.name) for it in Keeper.objects.order_by("name").collation(CASELESS)
    ]
seen["indexes"] = [sorted(it._get_collection().index_information()) for it in (Park, Keeper)]
seen["visits"] = list(Visit.objects.scalar("number"))
ranked = Park.objects.search_text("ponds -oak").order_by("$text_score")
seen["text"] = [(it.name, it.get_text_score()) for it in ranked]
parks = Park.objects.order_by("name")
seen["within"] = names(parks(border__geo_within=[[[-1, -1], [6, -1], [6, 3], [-1, 3], [-1, -1]]]))
seen["crossing"] = names(parks(path__geo_intersects=square(6.5, 2)))
seen["near"] = names(Park.objects(border__near=[5.2, 1], border__max_distance=400_000))
seen["gates"] = names(Park.objects(gate__near=[7, 1], gate__max_distance=5))
seen["circle"] = names(parks(gate__within_distance=[(0, 0), 3.5]))
seen["triangle"] = names(parks(gate__within_polygon=[(2, -1), (8, -1), (5, 9)]))
seen["changed"] = Park.objects(trees__kind="birch", name__in=["p1", "p2"]).update(
    inc__trees__S__age=100
)
seen["ages"] = [Park.objects.sum("trees.age"), Garden.objects.average("trees.age")]
seen["kinds"] = sorted(Park.objects.distinct("trees.kind"))
garden = Garden.objects(name="p1").modify(new=True, set__fee="2.50", pop__trees=1)
garden.plan.put(BytesIO(b"plan" * 200_000))
seen["garden"] = [str(garden.save().reload().fee), len(garden.trees), len(garden.plan.read())]
keepers[0].delete()
seen["left"] = [(it.name, it.keeper.name) for it in parks.select_related()]
print(json.dumps(seen))
