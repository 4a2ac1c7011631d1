//! Points, lines and polygons on the sphere. The geometry is that of S2, as in MongoDB.
//!
//! A shape is a list of *parts*, each of which is one point, line or polygon. Parts may overlap. An
//! edge is a geodesic.
//!
//! The library's boolean operations miss some crossings, so parts are compared with its simpler queries.
//! An edge that does not cross a polygon's border is wholly inside or wholly outside, and a *probe*, a
//! point just beside its middle, tells which. Then only a whole ring can still lie in the other part.

use s2rst::s1::{Angle, ChordAngle};
use s2rst::s2::closest_edge_query::{ClosestEdgeQuery, PointTarget, ShapeIndexTarget, Target};
use s2rst::s2::crossing_edge_query::{CrossingEdgeQuery, CrossingType};
use s2rst::s2::edge_crossings::robust_cross_prod;
use s2rst::s2::edge_distances::{interpolate, point_on_ray};
use s2rst::s2::lax_polygon::LaxPolygon;
use s2rst::s2::point_vector::PointVector;
use s2rst::s2::polyline::Polyline;
use s2rst::s2::shape::Edge;
use s2rst::s2::shape_index::ShapeIndex;
use s2rst::s2::validation_query::S2LegacyValidQuery;
use s2rst::s2::{LatLng, Loop, Point, Rect, Region, shape};

use crate::error::Result;
use crate::meter::Meter;

/// This is a longitude and a latitude, in degrees.
pub type Place = (f64, f64);

/// Two things touch if they are less than this many radians apart, which is under a millimetre.
const TOUCHING: f64 = 1e-10;
const BESIDE: f64 = 10. * TOUCHING;
/// Checking a polygon takes about a quarter of a second at this limit.
const MAX_CLOSE_PAIRS: usize = 20_000_000;
const BOUND_UNITS: usize = 10;
const EDGE_UNITS: usize = 2000;

pub struct Part {
    index: ShapeIndex,
    bound: Rect,
    dimension: u8,
}

impl Part {
    pub fn point(place: Place) -> Self {
        let point = point_of(place);
        Self::new(PointVector::new(vec![point]), Rect::from_lat_lng(LatLng::from_point(point)), 0)
    }

    pub fn line(places: &[Place]) -> std::result::Result<Self, &'static str> {
        let line = Polyline::new(corners_of(places));
        if line.num_vertices() < 2 || line.validate().is_err() {
            return Err("a line has two or more different places, and none follows its antipode");
        }
        let bound = line.rect_bound();
        Ok(Self::new(line, bound, 1))
    }

    /// The first ring is the outer one. It encloses the smaller part of the sphere or else, if
    /// `is_wound`, the part on its left.
    pub fn polygon(
        rings: &[Vec<Place>],
        is_wound: bool,
    ) -> std::result::Result<Self, &'static str> {
        let mut bound = None;
        let mut loops = vec![];
        for places in rings {
            let mut ring = ring_of(places)?;
            if !is_wound {
                ring.normalize();
            }
            let mut corners = ring.vertices().to_vec();
            match bound {
                Some(_) => corners.reverse(),
                None => bound = Some(ring.bound()),
            }
            loops.push(corners);
        }
        let bound = bound.ok_or("a polygon has one or more rings")?;
        let part = Self::new(LaxPolygon::from_loops_owned(loops), bound, 2);
        if part.close_pairs() > MAX_CLOSE_PAIRS {
            return Err("a polygon has too many long edges that run close together");
        }
        match S2LegacyValidQuery::new().validate(&part.index) {
            Ok(()) => Ok(part),
            Err(_) => {
                Err("no ring may cross itself or another, and a hole lies inside the first ring")
            }
        }
    }

    fn new(shape: impl shape::Shape + 'static, bound: Rect, dimension: u8) -> Self {
        let mut index = ShapeIndex::new();
        index.add(Box::new(shape));
        index.build();
        Self { index, bound: bound.expanded_by_distance(Angle::from_radians(TOUCHING)), dimension }
    }

    /// Counts the pairs of edges that share a cell of the index, each of which a check must compare.
    fn close_pairs(&self) -> usize {
        let (mut cells, mut pairs) = (self.index.iter(), 0);
        while let Some(cell) = cells.index_cell() {
            pairs += cell.num_edges().pow(2) / 2;
            cells.next();
        }
        pairs
    }

    fn touches(&self, target: &dyn Target) -> bool {
        ClosestEdgeQuery::new(&self.index)
            .is_distance_less(target, ChordAngle::from_radians(TOUCHING))
    }

    fn covers(&self, point: Point) -> bool {
        self.touches(&PointTarget::new(point))
    }

    fn shape(&self) -> &dyn shape::Shape {
        self.index.shape(0).expect("A part has one shape.")
    }

    /// Returns the point beside the middle of an edge, on the `side` 1 (inside) or -1 (outside).
    fn probe(&self, edge: Edge, side: f64) -> Point {
        if edge.v0 == edge.v1 {
            return edge.v0;
        }
        let middle = interpolate(0.5, edge.v0, edge.v1);
        let aside = if self.dimension == 2 { side * BESIDE } else { 0. };
        point_on_ray(
            middle,
            robust_cross_prod(edge.v0, edge.v1).normalize(),
            Angle::from_radians(aside),
        )
    }

    /// Says whether the first edge of one of this polygon's rings has a probe in another part.
    fn has_ring_in(&self, other: &Self, side: f64) -> bool {
        let mut firsts =
            (0..self.shape().num_chains()).map(|ring| self.shape().chain_edge(ring, 0));
        other.dimension == 2 && firsts.any(|edge| other.covers(self.probe(edge, side)))
    }

    /// Says whether an edge of another part crosses this polygon's border, or has its probe `inside` it.
    fn has_edge_of(&self, other: &Self, inside: bool, meter: &mut Meter) -> Result<bool> {
        let mut query = CrossingEdgeQuery::new(&self.index);
        for edge in (0..other.shape().num_edges()).map(|number| other.shape().edge(number)) {
            meter.spend(EDGE_UNITS)?;
            if self.covers(other.probe(edge, 1.)) == inside
                || !query
                    .crossings(edge.v0, edge.v1, self.shape(), 0, CrossingType::Interior)
                    .is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// As in MongoDB, a polygon does not meet a neighbour that only shares its border.
    fn meets(&self, other: &Self, meter: &mut Meter) -> Result<bool> {
        let size = |part: &Self| (part.dimension, part.index.num_edges());
        if size(self) < size(other) {
            other.meets(self, meter)
        } else if self.dimension + other.dimension > 2 {
            Ok(self.has_edge_of(other, true, meter)? || self.has_ring_in(other, 1.))
        } else {
            Ok(self.touches(&ShapeIndexTarget::new(&other.index)))
        }
    }

    fn encloses(&self, other: &Self, meter: &mut Meter) -> Result<bool> {
        Ok(!self.has_edge_of(other, false, meter)? && !self.has_ring_in(other, -1.))
    }

    fn may_meet(&self, other: &Self, meter: &mut Meter) -> Result<bool> {
        let is_near = self.bound.intersects(other.bound);
        meter.spend(if is_near { EDGE_UNITS } else { BOUND_UNITS })?;
        Ok(is_near)
    }
}

pub struct Shape(pub Vec<Part>);

impl Shape {
    pub fn has_area(&self) -> bool {
        self.0.iter().any(|part| part.dimension == 2)
    }

    /// Says whether a place is on a part whose dimension is at least `dimension`.
    pub fn covers(&self, place: Place, dimension: u8) -> bool {
        let point = point_of(place);
        let (at, target) = (LatLng::from_point(point), PointTarget::new(point));
        let mut parts = self.0.iter().filter(|part| part.dimension >= dimension);
        parts.any(|part| part.bound.contains_lat_lng(at) && part.touches(&target))
    }

    /// Says whether each part of another shape is inside one polygon of this one.
    pub fn encloses(&self, other: &Self, meter: &mut Meter) -> Result<bool> {
        'parts: for inner in &other.0 {
            for outer in self.0.iter().filter(|part| part.dimension == 2) {
                if outer.may_meet(inner, meter)? && outer.encloses(inner, meter)? {
                    continue 'parts;
                }
            }
            return Ok(false);
        }
        Ok(true)
    }

    pub fn meets(&self, other: &Self, meter: &mut Meter) -> Result<bool> {
        for ours in &self.0 {
            for theirs in &other.0 {
                if ours.may_meet(theirs, meter)? && ours.meets(theirs, meter)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Returns the radians from a place to the nearest point of the shape.
    pub fn angle(&self, place: Place) -> f64 {
        let target = PointTarget::new(point_of(place));
        let angles =
            self.0.iter().map(|part| ClosestEdgeQuery::new(&part.index).get_distance(&target));
        angles.map(|angle| angle.to_angle().radians()).fold(f64::INFINITY, f64::min)
    }

    /// Returns the west, south, east and north of boxes that hold the shape, in degrees.
    pub fn bounds(&self) -> Vec<(f64, f64, f64, f64)> {
        let mut boxes = vec![];
        for Part { bound, .. } in &self.0 {
            let [west, south, east, north] =
                [bound.lng.lo, bound.lat.lo, bound.lng.hi, bound.lat.hi].map(f64::to_degrees);
            if bound.is_inverted() {
                boxes.extend([(west, south, 180., north), (-180., south, east, north)]);
            } else {
                boxes.push((west, south, east, north));
            }
        }
        boxes
    }
}

fn point_of((lon, lat): Place) -> Point {
    LatLng::from_degrees(lat, lon).normalized().to_point()
}

fn corners_of(places: &[Place]) -> Vec<Point> {
    let mut corners: Vec<_> = places.iter().copied().map(point_of).collect();
    corners.dedup();
    corners
}

fn ring_of(places: &[Place]) -> std::result::Result<Loop, &'static str> {
    let mut corners = corners_of(places);
    let is_sound = Polyline::new(corners.clone()).validate().is_ok();
    if corners.len() < 4 || corners.pop() != corners.first().copied() || !is_sound {
        return Err("a ring has three or more corners, and ends where it starts");
    }
    Ok(Loop::new(corners))
}
